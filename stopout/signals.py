"""Makes a request to end, such as SIGTERM, clean up as Ctrl-C does."""

import os
import signal
import sys
import threading
from types import FrameType


def unwind_on_signals() -> list[int]:
    """Install the handlers, and return a list that will hold the signal once one has come."""
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        # `timeout` sends its signal twice, and the second must not cut the clean-up short.
        if not received:
            received.append(number)
            # While an event loop runs, asyncio has a handler of its own, which cancels the work in order.
            on_ctrl_c = signal.getsignal(signal.SIGINT)
            (on_ctrl_c if callable(on_ctrl_c) else signal.default_int_handler)(signal.SIGINT, frame)

    def send_again(ignored: sys.UnraisableHookArgs) -> None:
        """Python drops what is raised in a finaliser or in a callback from C, such as those of LLVM."""
        if isinstance(ignored.exc_value, KeyboardInterrupt):
            threading.Timer(
                0.01, os.kill, (os.getpid(), received.pop() if received else signal.SIGINT)
            ).start()
        else:
            sys.__unraisablehook__(ignored)

    sys.unraisablehook = send_again
    for number in signal.Signals:
        # A signal that is ignored, as SIGHUP is under nohup, stays so.
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)
    return received
