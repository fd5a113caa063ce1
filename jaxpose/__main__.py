"""`python -m jaxpose`"""

from jaxpose.cli import main

raise SystemExit(main())
