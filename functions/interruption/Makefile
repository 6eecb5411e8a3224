build-Interruption:
	cp app.py "$(ARTIFACTS_DIR)"
