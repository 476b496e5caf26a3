import sys

from trainer.job.driver import main

sys.exit(main())
