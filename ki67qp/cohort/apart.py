"""Do tasks in a child process, so that a crash in a native reader fails one slide alone.

`multiprocessing` would run the user's script again in the child, and a fork is not safe after
threads or Java have started.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from ..errors import Ki67Error, SlideError, quiet_libraries
from ..methods.loop import Progress
from .task import Scored, Task

# Ctrl-C is the parent's to handle, from the first moment. What libraries print must not get into
# the answers.
_START = (
    "import os, signal; signal.signal(signal.SIGINT, signal.SIG_IGN);"
    "answers = os.dup(1); os.dup2(2, 1);"
    f"from {__name__} import serve; serve(answers)"
)


class Apart:
    """A child that is started for the first task, and again after a crash."""

    def __init__(self) -> None:
        self._child: Any = None

    def __call__(self, task: Task, progress: Progress | None = None) -> Scored:
        if self._child is None or self._child.poll() is not None:
            self.close()
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        try:
            with suppress(BrokenPipeError):  # the answer then tells that it has gone
                pickle.dump(task, self._child.stdin)
                self._child.stdin.flush()
            while not isinstance(answer := self._answer(task), Scored | Ki67Error):
                if progress:
                    progress(*answer)
        except BaseException:
            self.close()  # or its answers would be taken for those to the next task
            raise
        if isinstance(answer, Ki67Error):
            raise answer
        return answer

    def _answer(self, task: Task) -> Any:
        try:
            return pickle.load(self._child.stdout)
        except (EOFError, pickle.UnpicklingError):
            status = self._child.wait()
        how = signal.strsignal(-status) if status < 0 else f"status {status}"
        remedy = "Check that the file opens in a viewer, and that there is memory enough"
        raise SlideError(task.name, f"the process that read it crashed ({how})", remedy)

    def close(self) -> None:
        if self._child is not None:
            with suppress(BrokenPipeError), self._child:
                self._child.kill()
            self._child = None


def serve(descriptor: int) -> None:
    """Answer tasks until the parent is gone, and then stop at once."""
    tasks: queue.SimpleQueue[Task] = queue.SimpleQueue()
    quiet_libraries()

    def listen() -> None:
        try:
            while True:
                tasks.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    with os.fdopen(descriptor, "wb") as answers:

        def send(answer: object) -> None:
            answers.write(pickle.dumps(answer))
            answers.flush()

        while task := tasks.get():
            try:
                send(task(lambda *step: send(step)))
            except Ki67Error as error:
                send(error)
            except Exception as error:  # a fault of ours must not stop a cohort either
                cause = f"scoring stopped with {error!r}"
                send(SlideError(task.name, cause, "Score it alone to see where, and report that"))
