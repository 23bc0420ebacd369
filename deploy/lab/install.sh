# shellcheck shell=bash disable=SC2154 # lab.sh sources this file and sets its variables.
# Finds or installs the programs that every lab on this machine shares.

require_basics() {
	local program
	for program in flock setsid curl gzip "${as_postgres[@]:0:1}"; do
		command -v "$program" >/dev/null ||
			die "$program is missing; the lab needs Linux with util-linux, curl and gzip"
	done
}

# choose_netbox sets where NetBox is: a release from PyPI, or an installation that exists.
choose_netbox() {
	netbox=${PVEBOX_LAB_NETBOX:-$(remembered netbox "$default_version")}
	if [[ $netbox == /* ]]; then
		use_installation
	else
		use_package
	fi
}

use_package() {
	[[ $netbox =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] ||
		die "PVEBOX_LAB_NETBOX must be a release, such as $default_version, or the absolute path of an installation"
	[[ ! $netbox =~ ^([0-3]|4\.[0-6])\. ]] || die "NetBox $netbox is not on PyPI, which has 4.7 and later. Install it" \
		"as NetBox's manual describes, and set PVEBOX_LAB_NETBOX to its folder"
	netbox_version=$netbox source_tree=''
	venv=$cache/netbox-$netbox_version-proxbox-$plugin_version
	manage=$venv/bin/netbox
}

use_installation() {
	source_tree=$netbox/netbox venv=$netbox/venv
	manage=$source_tree/manage.py
	local file
	for file in "$manage" "$source_tree/release.yaml" "$venv/bin/python" "$venv/bin/gunicorn"; do
		[[ -f $file ]] || die "$file is missing; PVEBOX_LAB_NETBOX must name NetBox's top folder," \
			"with a venv in it that has the packages of requirements.txt"
	done
	[[ ${PVEBOX_LAB_PLUGIN:-0} == 0 ]] ||
		die "the lab adds no plugin to the installation in $netbox; set PVEBOX_LAB_PLUGIN=0"
	netbox_version=$(sed -nE 's/^version: *"?([^"]+)"?$/\1/p' "$source_tree/release.yaml")
}

# install_all sets pg_bin and redis_server, and makes the virtual environment.
install_all() {
	choose_netbox
	exec 7>"$cache/install.lock"
	flock 7
	local missing=()
	find_postgres || missing+=(postgresql)
	find_redis || missing+=(redis-server)
	netbox_installed || find_python || missing+=(python=3.12)
	if ((${#missing[@]})); then
		install_from_conda "${missing[@]}"
		if ! { find_postgres && find_redis && { netbox_installed || find_python; }; }; then
			die "the programs in $state/tools do not run; remove that folder and try again"
		fi
	fi
	netbox_installed || install_netbox
	exec 7>&-
}

postgres_major() {
	"$1/postgres" --version | sed -E 's/^[^0-9]*([0-9]+).*/\1/'
}

# Debian keeps PostgreSQL's programs off PATH, or links only some of them.
find_postgres() {
	local server
	for server in "$(command -v postgres)" /usr/lib/postgresql/*/bin/postgres "$state/tools/bin/postgres"; do
		[[ -x $server ]] || continue
		pg_bin=$(dirname "$(readlink -f "$server")")
		postgres_fits && return
	done
	return 1
}

postgres_fits() {
	[[ -x $pg_bin/initdb && -x $pg_bin/psql && -x $pg_bin/pg_dump && -x $pg_bin/pg_config ]] &&
		"${as_postgres[@]}" "$pg_bin/postgres" --version &>/dev/null &&
		(($(postgres_major "$pg_bin") >= 15)) &&
		[[ -f $("$pg_bin/pg_config" --sharedir)/extension/ltree.control ]] &&
		[[ -f $("$pg_bin/pg_config" --includedir)/libpq-fe.h ]]
}

find_redis() {
	for redis_server in redis-server valkey-server "$state/tools/bin/redis-server"; do
		[[ $("$redis_server" --version 2>/dev/null) =~ v=([0-9]+) ]] && ((BASH_REMATCH[1] >= 6)) && return
	done
	return 1
}

# Python needs its headers too, for pip compiles the PostgreSQL driver.
find_python() {
	for python in python3 python3.14 python3.13 python3.12 "$state/tools/bin/python"; do
		"$python" - 2>/dev/null <<'PYTHON' && return
import ensurepip, os, sys, sysconfig
headers: bool = os.path.exists(sysconfig.get_path("include") + "/Python.h")
sys.exit(not (headers and (3, 12) <= sys.version_info[:2] <= (3, 14)))
PYTHON
	done
	return 1
}

install_from_conda() {
	command -v micromamba >/dev/null || die "missing or too old: ${*%=*}. Install micromamba, or else" \
		"Python 3.12 to 3.14, PostgreSQL 15+ and Redis 6+ (on Debian 13 or Ubuntu 24.04:" \
		"apt install python3-venv python3-dev postgresql libpq-dev redis-server gcc)"
	say "installing $* from conda-forge"
	local verb=create
	[[ ! -d $state/tools/conda-meta ]] || verb=install
	logged "$cache/install.log" micromamba "$verb" -y -p "$state/tools" --override-channels -c conda-forge "$@"
}

netbox_installed() {
	[[ -n $source_tree ]] || { [[ -f $venv/complete ]] && "$venv/bin/python" -c '' 2>/dev/null; }
}

install_netbox() {
	command -v cc >/dev/null || command -v gcc >/dev/null ||
		die "NetBox's PostgreSQL driver needs a C compiler; install gcc"
	say "installing NetBox $netbox_version and netbox-proxbox $plugin_version"
	logged "$cache/install.log" "$python" -m venv --clear "$venv"
	# Optimising the driver takes longer than it would ever save in a lab.
	PATH=$pg_bin:$PATH CFLAGS=-O0 LDFLAGS=-Wl,-rpath,$("$pg_bin/pg_config" --libdir) \
		logged "$cache/install.log" "$venv/bin/pip" install --no-compile \
		"netbox==$netbox_version" "netbox-proxbox==$plugin_version"
	touch "$venv/complete"
}
