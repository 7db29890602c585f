from medeval_utils.cli import main

raise SystemExit(main())
