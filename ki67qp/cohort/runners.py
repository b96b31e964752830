"""Where tasks are done: in this process, in a child, or on the workers of a Dask cluster."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import Ki67Error, SlideError
from ..methods.loop import Progress
from ..results import __version__
from .apart import Apart
from .task import Scored, Task

CONNECT_SECONDS = 20
# Results are put in place in order, so others go on for this long behind a slow one.
AHEAD_PER_THREAD = 4

_of_thread = threading.local()


class Runner(NamedTuple):
    """`start` gives a function that waits for the task. `ahead` is how many to have started."""

    start: Callable[[Task], Callable[[], Scored]]
    ahead: Callable[[], int] = lambda: 1


@contextmanager
def local_runner(apart: bool, progress: Progress | None) -> Iterator[Runner]:
    with closing(Apart()) as child:
        yield Runner(
            lambda task: partial(child, task, progress) if apart else partial(task, progress)
        )


@contextmanager
def dask_runner(scheduler: Any) -> Iterator[Runner]:
    """`scheduler` is an address, or a client, which stays open."""
    try:
        import distributed
    except ImportError:
        raise Ki67Error(scheduler, "Dask is not installed", "Install ki67qp[dask]") from None
    with ExitStack() as resources:
        client = scheduler
        waiting: set[Any] = set()
        if isinstance(scheduler, str):
            try:
                client = distributed.Client(
                    scheduler, timeout=CONNECT_SECONDS, set_as_default=False
                )
            except (OSError, ValueError) as error:
                raise Ki67Error(
                    scheduler, error, "Give the address that `dask scheduler` prints"
                ) from error
            resources.enter_context(client)
        resources.callback(lambda: client.cancel(list(waiting)))

        def finish(task: Task, future: Any) -> Scored:
            try:
                return future.result()
            except Ki67Error as error:
                if isinstance(task.image, Path) and error.args[0] == str(task.image.absolute()):
                    raise type(error)(task.image, *error.args[1:]) from error  # as it was given
                raise
            except distributed.KilledWorker as error:
                cause, remedy = "several workers died while they had it", "Give them more memory"
                raise SlideError(task.name, cause, remedy) from error
            except (distributed.CancelledError, ImportError) as error:
                raise ClusterLost(error) from error
            finally:
                waiting.discard(future)
                future.release()

        def start(task: Task) -> Callable[[], Scored]:
            image = task.image.absolute() if isinstance(task.image, Path) else task.image
            options = replace(task.options, **task.options.models)  # type: ignore[arg-type]
            sent = partial(on_worker, replace(task, image=image, options=options), __version__)
            waiting.add(future := client.submit(sent, pure=False))
            return partial(finish, task, future)

        try:
            yield Runner(start, lambda: AHEAD_PER_THREAD * max(1, sum(client.nthreads().values())))
        except (ClusterLost, distributed.comm.CommClosedError) as error:
            remedy = "Check the cluster and its ki67qp, and run again; what is finished is kept"
            raise Ki67Error(scheduler, f"the run stopped ({error})", remedy) from error


class ClusterLost(Exception):
    """Not one slide's fault, so it is no `Ki67Error` until the run has stopped."""


def on_worker(task: Task, version: str) -> Scored:
    """Each of a worker's threads has a child, so no slide can take the worker down."""
    if version != __version__:
        raise ClusterLost(f"a worker has ki67qp {__version__}, not {version}")
    if task.staging and not task.staging.exists():
        raise ClusterLost(f"a worker cannot see {task.staging.parent}")
    if not hasattr(_of_thread, "child"):
        _of_thread.child = Apart()
    return _of_thread.child(task)
