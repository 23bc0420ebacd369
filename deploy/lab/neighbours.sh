#!/bin/sh
# Installs the other programs that the takeover tests run: netbox-pve-sync and
# Ansible. It prints their folder, and does nothing if they are there already.
set -eu

packages="netbox-pve-sync==0.2.4 ansible==12.* pytz"
home=${XDG_CACHE_HOME:-$HOME/.cache}/pvebox-neighbours

if [ "$(cat "$home/installed" 2>/dev/null)" != "$packages" ]; then
	"${PYTHON:-python3}" -m venv --clear "$home"
	set -f
	# shellcheck disable=SC2086 # One word for each package.
	"$home/bin/pip" install --quiet --no-compile --disable-pip-version-check $packages >&2
	echo "$packages" >"$home/installed"
fi
echo "$home/bin"
