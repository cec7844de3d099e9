"""Starts the commands of lit tests from one Python that has already imported them.

Importing takes most of a command's time. Each command still gets a process of its own, with the
caller's arguments, folder, environment and streams. This file is also the client, so it imports
little at the top.
"""

import marshal
import os
import socket
import sys

COMMANDS = {
    "xpir-opt": "xpir.tools.opt",
    "xpir-run": "xpir.tools.run",
    "filecheck": "filecheck.main",
}
SOCKET = "socket"  # relative to the folder, since an address has room for only about 100 bytes
STREAMS = [0, 1, 2]


def serve(folder):
    """Puts a stand-in for each command in `folder`, says so, and serves until its input closes."""
    import gc
    import importlib
    import select
    import shlex

    from xpir.passes.core.base import all_passes

    all_passes()  # which imports them
    mains = {name: importlib.import_module(module).main for name, module in COMMANDS.items()}
    for name in COMMANDS:
        client = shlex.join([sys.executable, "-IS", __file__, folder, name])
        with open(os.path.join(folder, name), "w") as script:
            script.write(f'#!/bin/sh\nexec {client} "$@"\n')
            os.fchmod(script.fileno(), 0o700)
    os.chdir(folder)
    server = socket.create_server(SOCKET, family=socket.AF_UNIX)
    gc.freeze()  # a collection would copy every page that a child shares with this process
    print("ready", flush=True)
    while sys.stdin not in select.select([server, sys.stdin], [], [])[0]:
        with server.accept()[0] as connection:
            if os.fork() == 0:
                server.close()
                connection.sendall(bytes([run(connection, mains)]))
                os._exit(0)
        os.waitpid(-1, os.WNOHANG)  # there is a child for each call, and most have ended by now


def run(connection, mains):
    import atexit
    import traceback

    for stream, given in zip(STREAMS, socket.recv_fds(connection, 1, 3)[1], strict=True):
        os.dup2(given, stream)
        os.close(given)
    # Python's own stream objects remember what kind of file they were opened on.
    sys.stdin, sys.stdout, sys.stderr = map(open, STREAMS, "rww")
    sys.argv, cwd, environment = marshal.loads(connection.makefile("rb").read())
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    try:
        status = mains[sys.argv[0]]()
    except SystemExit as exit:
        status = exit.code
    except BaseException:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status or 0


def call(folder, argv):
    request = marshal.dumps((argv, os.getcwd(), dict(os.environ)))
    os.chdir(folder)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(SOCKET)
        socket.send_fds(connection, [b"."], STREAMS)
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        if status := connection.recv(1):
            return status[0]
    os.abort()  # the command crashed, which lit's `not` must not take for a refusal


if __name__ == "__main__":
    folder, *argv = sys.argv[1:]
    sys.exit(call(folder, argv) if argv else serve(folder))
