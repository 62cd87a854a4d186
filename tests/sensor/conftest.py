from pointwright.extras import is_installed

collect_ignore_glob = [] if is_installed("recordings") else ["test_*.py"]
