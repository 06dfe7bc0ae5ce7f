"""What each kind of job does. These functions block, and run in the job's own thread."""

from daemon.work.execute import execute
from daemon.work.local_import import import_local
from daemon.work.pull import pull
from daemon.work.push import push

WORK = {"exec": execute, "import": import_local, "pull": pull, "push": push}
