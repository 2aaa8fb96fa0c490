"""A standby of the verifying server: its lookups, its reused snapshots, and what it cancels."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine_trial import Failure
from server import Server, tail, wait_until

CANCELLED = "might have needed to see row versions"

# It keeps its first snapshot for reuse, and waits with none. Then it runs a long block, which
# unlike a query keeps whatever xmin it has pinned first.
READER = """SELECT FROM rows;
\\! touch idle; until [ -e go ]; do sleep 0.05; done
DO $$ BEGIN PERFORM pg_sleep(3600); END $$;
"""


@contextmanager
def following(standby: Server, primary: Server, *settings: str, fault: str = "") -> Iterator[None]:
    standby.copy_of(primary)
    with standby.running(*settings, MVCCKIT_FAULT=fault):
        yield


def catch_up(standby: Server, primary: Server) -> None:
    end = primary.sql("SELECT pg_switch_wal()")
    wait_until(
        "the standby to catch up",
        lambda: standby.sql(f"SELECT pg_last_wal_replay_lsn() >= '{end}'") == "t",
    )


def is_cancelled(standby: Server, primary: Server, *, is_needed: bool, fault: str = "") -> bool:
    """Whether a vacuum cancels a query on the standby. That is needed if the query began first."""
    primary.sql("DROP TABLE IF EXISTS rows", "CREATE TABLE rows AS SELECT 1 AS id")
    with following(standby, primary, "max_standby_streaming_delay=0", fault=fault):
        for flag in ("idle", "go"):
            (standby.folder / flag).unlink(missing_ok=True)
        log = standby.folder / "reader.log"
        reader = standby.start(log, "psql", "-X", f"--file={standby.script('reader', READER)}")
        wait_until("the reader's first query", (standby.folder / "idle").exists)
        sleepers = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

        def replace_the_row() -> None:
            primary.sql("UPDATE rows SET id = 2")
            catch_up(standby, primary)

        def begin_the_query() -> None:
            (standby.folder / "go").touch()
            wait_until("the reader's query", lambda: standby.sql(f"SELECT 1 {sleepers}") == "1")

        for step in (replace_the_row, begin_the_query)[:: -1 if is_needed else 1]:
            step()
        primary.sql("VACUUM (TRUNCATE off) rows")
        catch_up(standby, primary)
        standby.sql(f"SELECT pg_cancel_backend(pid) {sleepers}")
        reader.wait()
    return CANCELLED in log.read_text()


def check_cancellations(standby: Server, primary: Server) -> None:
    primary.erase()
    with primary.running("autovacuum=off"):
        if is_cancelled(standby, primary, is_needed=False):
            raise Failure(f"the standby has cancelled a query without need:\n{tail(standby.log)}")
        if not is_cancelled(standby, primary, is_needed=True):
            raise Failure("the standby has let a query lose a row that it sees")
        if not is_cancelled(standby, primary, is_needed=False, fault="pin"):
            raise Failure("the standby has not noticed a planted pin fault")
    print("standby: it cancels only the query that it has to, and another with a planted pin fault")
