import sys

from trainer.job.driver.entry_point import main

sys.exit(main())
