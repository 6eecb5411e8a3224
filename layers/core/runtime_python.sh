#!/bin/sh
# Prints the path of a Python 3.13, Lambda's version, which alone can write the layer's bytecode.
# If there is none on PATH, it installs conda-forge's in the user's cache folder.
set -eu

if python3.13 -c 'import sys; print(sys.executable)' 2>/dev/null; then
    exit 0
fi

cache="${XDG_CACHE_HOME:-$HOME/.cache}/dunnage"
if [ ! -f "$cache/python3.13/complete" ]; then
    "${PYTHON:-python3}" -m pip install -qq --disable-pip-version-check --upgrade \
        --target "$cache/installer" py-rattler==0.30.0 >&2
    PYTHONPATH="$cache/installer" "${PYTHON:-python3}" - "$cache/python3.13" >&2 <<'EOF'
import asyncio
import sys

import rattler


async def install():
    machine = rattler.VirtualPackage.detect()
    packages = await rattler.solve(["conda-forge"], ["python 3.13.* *_cp313"], virtual_packages=machine)
    await rattler.install(packages, target_prefix=sys.argv[1], show_progress=False)


asyncio.run(install())
EOF
    touch "$cache/python3.13/complete"
fi
echo "$cache/python3.13/bin/python3.13"
