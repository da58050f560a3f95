import sys

from riskbook.cli.main import main

sys.exit(main())
