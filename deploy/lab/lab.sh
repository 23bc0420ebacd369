#!/usr/bin/env bash
# Runs a real, disposable NetBox on loopback, without containers.
set -euo pipefail

usage() {
	cat <<'TEXT'
Usage: lab.sh COMMAND

  up         install what is missing, start the lab and write .lab/env
  down       stop the lab and discard its data
  reset      start again from an empty NetBox
  prepare    only install, and build the template databases
  dump       keep a copy of the database
  restore    put that copy in its place, as after a disaster
  stop-web   stop NetBox's web process; the data stays
  start-web  start it again

Variables:

  PVEBOX_LAB_NAME      a separate lab, whose file is .lab/NAME.env
  PVEBOX_LAB_WORKER    0 leaves out the worker: no webhooks, and far less load
  PVEBOX_LAB_NETBOX    a release to install from PyPI (default 4.7.3), or the absolute
                       path of an installation, which holds netbox/ and venv/
  PVEBOX_LAB_PORT      NetBox's port (default 8480; a free one for a named lab)
  PVEBOX_LAB_PLUGIN    0 runs NetBox without netbox-proxbox
  PVEBOX_LAB_SETTINGS  a Python file of extra NetBox settings

A running lab keeps the last four until they are given again, or it goes down.
To use NetBox's pages, log in as "lab" with PVEBOX_LAB_PASSWORD from the lab's file.
TEXT
}

readonly default_version=4.7.3 plugin_version=0.0.29.post6

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(cd "$here/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/pvebox-lab

# PostgreSQL refuses to run as root. It runs as nobody then, who cannot enter
# root's home, so its programs and data go elsewhere.
state=$cache
as_postgres=()
if ((EUID == 0)); then
	state=/var/cache/pvebox-lab
	as_postgres=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

# The packages are installed uncompiled. Python must keep what it compiles on
# first use, or each start would compile all of Django again.
unset PYTHONDONTWRITEBYTECODE

say() { echo "lab: $*" >&2; }

die() {
	say "$@"
	exit 1
}

# logged LOG COMMAND... runs a command quietly, and shows its end if it fails.
logged() {
	local log=$1
	shift
	"$@" >>"$log" 2>&1 && return
	tail -n 25 "$log" >&2
	die "that step failed; the whole log is $log"
}

# shellcheck source=deploy/lab/install.sh
source "$here/install.sh"
# shellcheck source=deploy/lab/services.sh
source "$here/services.sh"

# template PLUGIN names the dump of a migrated database. An older PostgreSQL
# cannot always read a newer one's dump, so its version is part of the name.
template() {
	local suffix=
	[[ $1 == 0 ]] || suffix=-proxbox-$plugin_version
	echo "$cache/netbox-$netbox_version$suffix-pg$(postgres_major "$pg_bin").sql.gz"
}

# build_template PLUGIN migrates a database in a lab of its own, and dumps it.
build_template() {
	local plugin=$1 dump lab
	dump=$(template "$plugin")
	[[ ! -f $dump ]] || return 0
	[[ $plugin == 0 ]] || build_template 0
	exec 8>"$dump.lock"
	flock 8
	[[ ! -f $dump ]] || { exec 8>&- && return; }

	say "building $(basename "$dump"), once; this takes some minutes"
	lab=$state/build/$netbox_version-$plugin
	building=$lab
	trap 'lab=$building stop_all' EXIT
	create_lab "$plugin"
	[[ $plugin == 0 ]] || restore "$(template 0)"
	migrate
	postgres_client pg_dump netbox | gzip >"$dump.part"
	mv "$dump.part" "$dump"
	discard_lab
	trap - EXIT
	exec 8>&-
}

# free_port prints a loopback port that nothing uses.
free_port() {
	"$venv/bin/python" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# remembered FILE DEFAULT prints what the lab was last started with.
remembered() {
	if [[ -f $lab/$1 ]]; then cat "$lab/$1"; else echo "$2"; fi
}

# choose_options sets plugin, port and settings: as asked, or as they were.
choose_options() {
	worker=${PVEBOX_LAB_WORKER:-1}
	((worker)) || stop worker
	plugin=${PVEBOX_LAB_PLUGIN:-$(remembered plugin 1)}
	[[ -z $source_tree ]] || plugin=0
	port=${PVEBOX_LAB_PORT:-$(remembered web.port "$default_port")}
	settings=$(remembered settings.py "")
	[[ -z ${PVEBOX_LAB_SETTINGS:-} ]] || settings=$(cat "$PVEBOX_LAB_SETTINGS")
}

# same_netbox tells whether the lab's database is for the NetBox that is asked for.
same_netbox() {
	[[ $plugin == "$(remembered plugin "")" && $netbox == "$(remembered netbox "")" ]] &&
		[[ $netbox_version == "$(remembered version "")" ]]
}

up() {
	install_all
	# Without fsync, a database that was killed cannot be trusted.
	if ! running postgres || ! running redis || [[ ! -f $lab/tokens ]]; then
		discard_lab
	fi
	choose_options
	same_netbox || discard_lab
	start_lab
}

reset() {
	install_all
	running postgres || discard_lab
	choose_options
	if running redis && [[ -f $lab/resettable ]] && same_netbox; then
		replace_database clean
	else
		discard_lab
	fi
	start_lab
}

start_lab() {
	if [[ ! -d $lab ]]; then
		build_template "$plugin"
		create_lab "$plugin"
		restore "$(template "$plugin")"
		sql 'CREATE DATABASE clean TEMPLATE netbox'
	fi
	[[ -n $port ]] || port=$(free_port)
	if [[ $port != "$(remembered web.port "")" || $settings != "$(remembered settings.py "")" ]]; then
		stop web
		stop worker
		echo "$port" >"$lab/web.port"
		echo "$settings" >"$lab/settings.py"
	fi
	start_web
	if [[ ! -f $lab/tokens ]]; then
		create_logins
		keep_logins
	fi
	((!worker)) || running worker || start worker "$venv/bin/python" "$manage" rqworker
	await web web_answers
	((!worker)) || await worker worker_listens
	write_env
	say "NetBox $netbox_version is at $(web_url); to use it: . $env_file"
	say "to use its pages, log in as lab with PVEBOX_LAB_PASSWORD from that file"
}

write_env() {
	mkdir -p "$checkout/.lab"
	(
		umask 077
		printf 'export PVEBOX_NETBOX_URL=%q\n' "$(web_url)" | cat - "$lab/tokens" >"$env_file.part"
	)
	mv "$env_file.part" "$env_file"
}

down() {
	discard_lab
	rm -f "$env_file"
}

restart_web() {
	running postgres || die "the lab is not running; start it with: $0 up"
	choose_netbox
	start_web
	await web web_answers
}

prepare() {
	install_all
	local plugin=${PVEBOX_LAB_PLUGIN:-1}
	[[ -z $source_tree ]] || plugin=0
	build_template "$plugin"
}

check_variables() {
	[[ $name =~ ^[A-Za-z0-9][A-Za-z0-9_-]*$ ]] ||
		die "PVEBOX_LAB_NAME may hold only letters, digits, - and _"
	[[ ${PVEBOX_LAB_PLUGIN:-1} == [01] ]] || die "PVEBOX_LAB_PLUGIN must be 0 or 1"
	[[ ${PVEBOX_LAB_WORKER:-1} == [01] ]] || die "PVEBOX_LAB_WORKER must be 0 or 1"
	local port=${PVEBOX_LAB_PORT:-1}
	if [[ ! $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port > 65535)); then
		die "PVEBOX_LAB_PORT must be a number from 1 to 65535"
	fi
	[[ -z ${PVEBOX_LAB_SETTINGS:-} || -f $PVEBOX_LAB_SETTINGS ]] ||
		die "PVEBOX_LAB_SETTINGS names $PVEBOX_LAB_SETTINGS, which is not a file"
}

main() {
	local action
	case $#:${1:-} in
	1:up | 1:down | 1:reset | 1:prepare) action=("$1") ;;
	1:dump) action=(dump_database) ;;
	1:restore) action=(restore_database) ;;
	1:stop-web) action=(stop web) ;;
	1:start-web) action=(restart_web) ;;
	1:help | 1:-h | 1:--help) usage && return ;;
	*) usage >&2 && exit 2 ;;
	esac

	name=${PVEBOX_LAB_NAME:-default}
	check_variables
	lab=$state/labs/$name
	env_file=$checkout/.lab/$name.env default_port=
	[[ $name != default ]] || env_file=$checkout/.lab/env default_port=8480

	require_basics
	umask 022
	mkdir -p "$cache" "$state/labs"
	if [[ $1 != prepare ]]; then
		exec 9>"$lab.lock"
		flock 9
	fi
	"${action[@]}"
}

main "$@"
