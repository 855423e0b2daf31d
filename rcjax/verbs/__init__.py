"""One folder for each verb: its options, its work, its result and its page."""
