# shellcheck shell=bash disable=SC2154 # lab.sh sources this file and sets its variables.
# Starts and stops the processes of the lab whose folder is $lab.

# birth PID prints when a live process began. A pid file holds that too, so a
# stale one never names a stranger that has since been given the same pid.
birth() {
	local stat fields
	stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 1
	read -ra fields <<<"${stat##*) }"
	[[ ${fields[0]} != Z ]] && echo "$(</proc/sys/kernel/random/boot_id)/${fields[19]}"
}

running() {
	local pid born
	[[ -f $lab/$1.pid ]] && read -r pid born <"$lab/$1.pid" && [[ -n $born && $(birth "$pid") == "$born" ]]
}

# enter_lab points NetBox at the lab's settings. Call it in a subshell.
enter_lab() {
	export NETBOX_ROOT=$lab NETBOX_CONFIGURATION=configuration DJANGO_SETTINGS_MODULE=netbox.settings
	export PYTHONPATH=$lab/conf${source_tree:+:$source_tree}
}

lab_python() { (enter_lab && exec "$venv/bin/python" "$@"); }

# start SERVICE COMMAND... runs a daemon in a session of its own, so that it
# outlives the caller, and without the caller's locks.
start() {
	local service=$1
	shift
	(cd "$lab" && enter_lab && exec setsid "$@") </dev/null >>"$lab/$service.log" 2>&1 7>&- 8>&- 9>&- &
	echo "$! $(birth $!)" >"$lab/$service.pid"
	disown
}

# stop SERVICE [SIGNAL] ends a daemon: by force, with its children, after 5 s.
stop() {
	local pid tries
	if running "$1"; then
		read -r pid _ <"$lab/$1.pid"
		kill "-${2:-INT}" "$pid" 2>/dev/null || true
		for ((tries = 0; tries < 100; tries++)); do
			running "$1" || break
			sleep 0.05
		done
		! running "$1" || kill -KILL -- "-$pid"
	fi
	rm -f "$lab/$1.pid"
}

stop_all() {
	stop web
	stop worker
	stop redis
	stop postgres QUIT
}

# await SERVICE CHECK... waits until the check passes.
await() {
	local service=$1 deadline=$((SECONDS + 180))
	shift
	until "$@" &>/dev/null; do
		if ! running "$service" || ((SECONDS > deadline)); then
			tail -n 25 "$lab/$service.log" >&2
			die "$service did not start; the whole log is $lab/$service.log"
		fi
		sleep 0.2
	done
}

discard_lab() {
	stop_all
	rm -rf "$lab"
}

# create_lab PLUGIN makes the lab's folder, and starts Redis and an empty database.
create_lab() {
	discard_lab
	mkdir -p "$lab/conf"
	cp "$here"/python/*.py "$lab/conf"
	echo "$1" >"$lab/plugin"
	echo "$netbox" >"$lab/netbox"
	echo "$netbox_version" >"$lab/version"
	touch "$lab/settings.py"
	(umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$lab/secret")
	start_redis
	start_postgres
}

start_redis() {
	free_port >"$lab/redis.port"
	(umask 077 && echo "requirepass $(<"$lab/secret")" >"$lab/redis.conf")
	start redis "$redis_server" "$lab/redis.conf" --bind 127.0.0.1 --port "$(<"$lab/redis.port")" --save ''
	await redis grep -q 'Ready to accept' "$lab/redis.log"
}

start_postgres() {
	local home=$lab/postgres
	mkdir -m 700 "$home"
	cp "$lab/secret" "$home/password"
	((EUID != 0)) || chown -R nobody "$home"
	(cd "$lab" && logged "$lab/postgres.log" "${as_postgres[@]}" "$pg_bin/initdb" --no-sync -D "$home/data" \
		-U netbox -A scram-sha-256 --pwfile "$home/password" -E UTF8 --locale=C.UTF-8)
	free_port >"$lab/postgres.port"
	start postgres "${as_postgres[@]}" "$pg_bin/postgres" -D "$home/data" -h 127.0.0.1 -p "$(<"$lab/postgres.port")" \
		-k '' -c fsync=off -c synchronous_commit=off -c full_page_writes=off -c jit=off -c max_locks_per_transaction=256
	await postgres postgres_client psql -X -c 'CREATE DATABASE netbox' postgres
}

postgres_client() {
	PGPASSWORD=$(<"$lab/secret") "$pg_bin/$1" -h 127.0.0.1 -p "$(<"$lab/postgres.port")" -U netbox "${@:2}"
}

# sql STATEMENT... runs statements that concern whole databases.
sql() {
	printf '%s;\n' "$@" | logged "$lab/restore.log" postgres_client psql -X -q -v ON_ERROR_STOP=1 -f - postgres
}

restore() {
	gzip -dc "$1" | logged "$lab/restore.log" postgres_client psql -X -q -1 -v ON_ERROR_STOP=1 -f - netbox
}

migrate() {
	logged "$lab/migrate.log" lab_python "$manage" migrate --no-input --skip-checks
}

create_logins() {
	(umask 077 && logged "$lab/tokens.log" lab_python "$lab/conf/create_logins.py")
}

# keep_logins adds the user and the tokens to the clean copy of the database.
keep_logins() {
	postgres_client pg_dump -a -t users_user -t users_userconfig -t users_token netbox |
		logged "$lab/restore.log" postgres_client psql -X -q -1 -v ON_ERROR_STOP=1 -f - clean
	touch "$lab/resettable"
}

dump_database() {
	install_all
	running postgres || die "the lab is not running; start it with: $0 up"
	# Nobody may be connected to a database while it is copied.
	sql 'DROP DATABASE IF EXISTS dump' "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'netbox'" \
		'CREATE DATABASE dump TEMPLATE netbox'
	touch "$lab/dumped"
}

restore_database() {
	install_all
	[[ -f $lab/dumped ]] || die "the lab has no dump; make one with: $0 dump"
	replace_database dump
}

# replace_database COPY puts a copy in place under the running processes, which
# take far longer to start than the database takes to copy.
replace_database() {
	sql 'DROP DATABASE IF EXISTS netbox WITH (FORCE)' "CREATE DATABASE netbox TEMPLATE $1"
	logged "$lab/restore.log" lab_python -c '
import redis, runpy, sys
cache = runpy.run_path(sys.argv[1])["REDIS"]["caching"]
redis.Redis(cache["HOST"], cache["PORT"], cache["DATABASE"], cache["PASSWORD"]).flushdb()
' "$lab/conf/configuration.py"
}

start_web() {
	running web && return
	local port
	port=$(<"$lab/web.port")
	if (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
		die "port $port is taken; choose another with PVEBOX_LAB_PORT"
	fi
	lab_python -c \
		'import runpy, sys; print(runpy.run_path(sys.argv[1]).get("BASE_PATH", "").strip("/"))' \
		"$lab/conf/configuration.py" >"$lab/base-path" || die "the file in PVEBOX_LAB_SETTINGS is not valid Python"
	start web "$venv/bin/gunicorn" with_static_files -b "127.0.0.1:$port" -w 2 --threads 3 --preload --timeout 600
}

web_url() {
	local base
	base=$(<"$lab/base-path")
	echo "http://127.0.0.1:$(<"$lab/web.port")${base:+/$base}"
}

# api_status prints NetBox's status. The token stays off the command line.
api_status() {
	sed -n 's/^export PVEBOX_NETBOX_TOKEN=/Authorization: Token /p' "$lab/tokens" |
		curl -fsS --noproxy '*' --max-time 60 -H @- "$(web_url)/api/status/"
}

web_answers() { api_status >/dev/null; }

worker_listens() { [[ $(api_status) =~ \"rq-workers-running\":\ ?[1-9] ]]; }
