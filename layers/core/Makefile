# `sam build` runs this. It needs no Docker: every dependency comes as a wheel for Lambda's platform.

ARCH ?= aarch64
PYTHON ?= python3
SITE = $(ARTIFACTS_DIR)/python

build-CoreLayer:
	$(PYTHON) -m pip install -qq --disable-pip-version-check --no-compile --no-deps \
		--only-binary :all: --implementation cp --python-version 3.13 \
		--platform manylinux_2_28_$(ARCH) --platform manylinux2014_$(ARCH) \
		--target "$(SITE)" -r requirements.txt
	cp -R dunnage "$(SITE)"
	cd "$(SITE)" && rm -rf bin kubernetes/aio
	find "$(SITE)" -type d \( -name __pycache__ -o -name tests \) -prune -exec rm -rf {} +
# Lambda cannot write bytecode, and zipping loses the file times that ordinary bytecode checks.
	python="$$(PYTHON="$(PYTHON)" sh runtime_python.sh)" && "$$python" -m compileall -q -j 0 \
		--invalidation-mode unchecked-hash -s "$(ARTIFACTS_DIR)" -p /opt "$(SITE)"
