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

# start SERVICE COMMAND... runs a daemon in a session of its own, so that it
# outlives the caller, and without the caller's locks.
start() {
	local service=$1
	shift
	(cd "$lab" && NETBOX_ROOT=$lab exec setsid "$@") </dev/null >>"$lab/$service.log" 2>&1 7>&- 8>&- 9>&- &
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
	echo "$1" >"$lab/plugin"
	touch "$lab/settings.py"
	(umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$lab/secret")
	write_configuration
	start_redis
	start_postgres
}

write_configuration() {
	cat >"$lab/conf/configuration.py" <<'PYTHON'
import gc
import os
from pathlib import Path

# By default Python spends a sixth of each request, and much of the migrations,
# looking for garbage among Django's classes.
gc.set_threshold(500_000, 5, 5)


def _read(name: str) -> str:
    return Path(os.environ["NETBOX_ROOT"], name).read_text(encoding="utf-8-sig").strip()


SECRET_KEY = _read("secret")
API_TOKEN_PEPPERS = {1: SECRET_KEY}
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
_login = {"HOST": "127.0.0.1", "PASSWORD": SECRET_KEY}
DATABASES = {
    "default": {
        **_login,
        "ENGINE": "django.db.backends.postgresql",
        "NAME": "netbox",
        "USER": "netbox",
        "PORT": _read("postgres.port"),
        "CONN_MAX_AGE": 300,
        "CONN_HEALTH_CHECKS": True,  # a reset cuts the connections
    }
}
REDIS = {
    use: {**_login, "PORT": int(_read("redis.port")), "DATABASE": number}
    for number, use in enumerate(["tasks", "caching"])
}

# The lab calls nobody.
ISOLATED_DEPLOYMENT = True
CENSUS_REPORTING_ENABLED = False
COPILOT_ENABLED = False

if _read("plugin") == "1":
    PLUGINS = ["netbox_proxbox"]
    PLUGINS_CONFIG = {"netbox_proxbox": {"automatic_background_tasks": False}}

exec(_read("settings.py"))
PYTHON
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
	NETBOX_ROOT=$lab logged "$lab/migrate.log" "$venv/bin/netbox" migrate --no-input --skip-checks
}

create_tokens() {
	local script='
import os, secrets
from users.models import Token, User
user, _ = User.objects.get_or_create(username="lab", defaults={"is_superuser": True})
v2, v1_text = Token(user=user), secrets.token_hex(20)
v2.save()
Token(user=user, version=1, token=v1_text).save()
with open(os.environ["NETBOX_ROOT"] + "/tokens", "w") as file:
    print(f"export PVEBOX_NETBOX_TOKEN=nbt_{v2.key}.{v2.token}", file=file)
    print(f"export PVEBOX_LAB_V1_TOKEN={v1_text}", file=file)
'
	(umask 077 && NETBOX_ROOT=$lab logged "$lab/tokens.log" "$venv/bin/netbox" shell --no-imports -c "$script")
}

# keep_logins adds the user and the tokens to the clean copy of the database.
keep_logins() {
	postgres_client pg_dump -a -t users_user -t users_userconfig -t users_token netbox |
		logged "$lab/restore.log" postgres_client psql -X -q -1 -v ON_ERROR_STOP=1 -f - clean
	touch "$lab/resettable"
}

# wipe puts the clean copy in place under the running processes, which take far
# longer to start than the database takes to copy.
wipe() {
	sql 'DROP DATABASE IF EXISTS netbox WITH (FORCE)' 'CREATE DATABASE netbox TEMPLATE clean'
	NETBOX_ROOT=$lab logged "$lab/restore.log" "$venv/bin/python" -c '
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
	NETBOX_ROOT=$lab "$venv/bin/python" -c \
		'import runpy, sys; print(runpy.run_path(sys.argv[1]).get("BASE_PATH", "").strip("/"))' \
		"$lab/conf/configuration.py" >"$lab/base-path" || die "the file in PVEBOX_LAB_SETTINGS is not valid Python"
	start web "$venv/bin/gunicorn" netbox.wsgi -b "127.0.0.1:$port" -w 2 --threads 3 --preload --timeout 600
}

web_url() {
	local base
	base=$(<"$lab/base-path")
	echo "http://127.0.0.1:$(<"$lab/web.port")${base:+/$base}"
}

# api_status prints NetBox's status. The token stays off the command line.
api_status() {
	sed -n 's/^export PVEBOX_NETBOX_TOKEN=/Authorization: Bearer /p' "$lab/tokens" |
		curl -fsS --noproxy '*' --max-time 60 -H @- "$(web_url)/api/status/"
}

web_answers() { api_status >/dev/null; }

worker_listens() { [[ $(api_status) =~ \"rq-workers-running\":\ ?[1-9] ]]; }
