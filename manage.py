#!/usr/bin/env python
from rlweb.__main__ import main

if __name__ == "__main__":
    main()
