build-Watcher:
	cp app.py "$(ARTIFACTS_DIR)"
