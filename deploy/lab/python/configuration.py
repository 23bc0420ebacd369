"""NetBox's settings for the lab whose folder is NETBOX_ROOT."""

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
_database = {
    **_login,
    "ENGINE": "django.db.backends.postgresql",
    "NAME": "netbox",
    "USER": "netbox",
    "PORT": _read("postgres.port"),
    "CONN_MAX_AGE": 300,
    "CONN_HEALTH_CHECKS": True,  # a reset cuts the connections
}
if _read("version").startswith("4.2."):
    DATABASE = _database
else:
    DATABASES = {"default": _database}
REDIS = {
    use: {**_login, "PORT": int(_read("redis.port")), "DATABASE": number}
    for number, use in enumerate(["tasks", "caching"])
}

# An installation that the lab was pointed at keeps its own files.
MEDIA_ROOT, REPORTS_ROOT, SCRIPTS_ROOT = (
    str(Path(os.environ["NETBOX_ROOT"], name)) for name in ["media", "reports", "scripts"]
)

# The lab calls nobody.
ISOLATED_DEPLOYMENT = True
CENSUS_REPORTING_ENABLED = False
COPILOT_ENABLED = False

if _read("plugin") == "1":
    PLUGINS = ["netbox_proxbox"]
    PLUGINS_CONFIG = {"netbox_proxbox": {"automatic_background_tasks": False}}

exec(_read("settings.py"))
