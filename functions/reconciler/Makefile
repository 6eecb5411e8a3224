build-Reconciler:
	cp app.py "$(ARTIFACTS_DIR)"
