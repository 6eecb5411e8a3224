build-Catalog:
	cp app.py "$(ARTIFACTS_DIR)"
