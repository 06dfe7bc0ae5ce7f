"""The database's log stays short, and loses nothing on the way."""

import sqlite3
import threading
from contextlib import closing

from tests.support.files import MIB, write
from tests.support.programs import wait_until
from transfer.store.database import Database


def test_the_log_is_emptied_while_threads_commit_and_every_row_is_kept(tmp_path):
    path = tmp_path / "test.db"
    write(tmp_path / "migrations/1.sql", "CREATE TABLE items (data BLOB);")

    def add_rows():
        for _ in range(500):
            db.insert("items", data=bytes(4000))

    with closing(Database(path, tmp_path / "migrations")) as db:
        writers = [threading.Thread(target=add_rows) for _ in range(4)]
        for writer in writers:
            writer.start()
        while any(writer.is_alive() for writer in writers):
            db.make_room()
        add_rows()
        wait_until(lambda: (tmp_path / "test.db-wal").stat().st_size <= 4 * MIB)
        db.require_sound()

    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM items").fetchone() == (2500,)
