"""A deployment for a test, whose releases can be told apart and whose commands leave a trace."""

import secrets
import shutil
from contextlib import contextmanager

from tests.support.files import make_tree, snapshot
from tests.support.programs import wait_until

# Each start adds the release's version to the file `starts`, beside `current`.
RESTART = 'cat version >>"$HAUL_DEPLOYMENT_PATH/starts"'
CHECK = "[ ! -e broken ]"
# A restart of a release that holds the file `gated` waits for the file `go`, beside `current`.
GATED = f'{RESTART}; while [ -e gated ] && [ ! -e "$HAUL_DEPLOYMENT_PATH/go" ]; do sleep 0.05; done'


class App:
    """It is deployed to `boards`, at a path that is its own name."""

    def __init__(self, boards, folder, headers=None):
        self.boards, self.haul, self.headers = boards, boards[0].haul, headers
        self.name = f"app-{secrets.token_hex(3)}"
        self.route = f"/api/deployments/{self.name}"
        self._folder = folder / self.name
        self._first_options = {
            "devices": ",".join(board.name for board in boards),
            "path": self.name,
            "restart": RESTART,
            "check": CHECK,
            "check_timeout": 1,
        }

    def source(self, version):
        return self._folder / str(version)

    def build(self, version, files=None):
        shutil.rmtree(self.source(version), ignore_errors=True)
        return make_tree(self.source(version), {"version": f"{version}\n", **(files or {})})

    def request(self, version, files=None, **options):
        """Builds a version, unless it exists and no `files` are given, and asks to deploy it."""
        if files or not self.source(version).exists():
            self.build(version, files)
        body = {**self._first_options, "name": self.name, "local_path": str(self.source(version)), "wait": 0, **options}
        reply = self.haul.request("POST", "/api/deployments", body, headers=self.headers)
        if reply.status == 200 and not options.get("dry_run"):
            self._first_options = {}
        return reply

    def start(self, version, files=None, **options):
        reply = self.request(version, files, **options)
        assert reply.status == 200, reply.body
        return reply.json

    def deploy(self, version, files=None, ends="succeeded", **options):
        return self.ended(self.start(version, files, **options), ends)

    def do(self, action, ends="succeeded", **body):
        """`activate`, `rollback` or `verify`."""
        return self.ended(self.haul.post(f"{self.route}/{action}", **body), ends)

    def ended(self, job, state):
        job = self.haul.finish(job)
        assert job["state"] == state, (job["error"], job["result"])
        return job

    @property
    def status(self):
        return self.haul.get(self.route)

    @property
    def states(self):
        """Each board's release and state, as the status has them."""
        listed = {one["device"]: (one["release"], one["state"]) for one in self.status["devices"]}
        return [listed.get(board.name) for board in self.boards]

    def await_states(self, *states, seconds=90):
        wait_until(lambda: self.states == list(states) and not self.status["job"], seconds)

    @property
    def history(self):
        return self.haul.get(f"{self.route}/history", limit=100)["items"]

    # What is on a board's disk, read without haul.

    def root(self, board=None):
        return (board or self.boards[0]).home / self.name

    def runs(self, board=None):
        """The version that `current` leads to, which must be whole."""
        current = self.root(board) / "current"
        if not current.is_symlink():
            return None
        folder = current.resolve()
        version = int((folder / "version").read_text())
        assert snapshot(folder, metadata=False) == snapshot(self.source(version), metadata=False)
        return version

    @property
    def running(self):
        return [self.runs(board) for board in self.boards]

    def starts(self, board=None):
        trace = self.root(board) / "starts"
        return list(map(int, trace.read_text().split())) if trace.exists() else []

    def held(self, board=None):
        return sorted(int(path.name.partition("-")[0]) for path in (self.root(board) / "releases").glob("[1-9]*"))

    def open_gate(self, board=None):
        (self.root(board) / "go").touch()


@contextmanager
def app_on(boards, folder, headers=None):
    """It is removed afterwards, or it would go on converging in a daemon that tests share."""
    app = App(boards, folder, headers)
    try:
        yield app
    finally:
        for board in boards:
            if app.root(board).is_dir():
                app.open_gate(board)
        if (reply := app.haul.request("DELETE", app.route)).status == 200:
            app.haul.finish(reply.json)


def outcomes(job):
    return [one["outcome"] for one in job["result"]["devices"]]


@contextmanager
def unplugged(board):
    """For a board whose link runs through a proxy."""
    board.proxy.refusing = True
    board.proxy.cut()
    try:
        wait_until(lambda: board.status != "online")
        yield
    finally:
        board.proxy.refusing = False
