"""NetBox with its style sheets and scripts, which it leaves to a web server that the lab lacks."""

from django.contrib.staticfiles.handlers import StaticFilesHandler
from netbox.wsgi import application as netbox

application = StaticFilesHandler(netbox)
