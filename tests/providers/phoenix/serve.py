"""Runs Phoenix on loopback alone, with its telemetry off: serve.py FOLDER PORT."""

import os
import sys


def serve(folder, port):
    settings = {
        "WORKING_DIR": folder,
        "HOST": "127.0.0.1",
        "PORT": port,
        "TELEMETRY_ENABLED": "false",
        "ALLOW_EXTERNAL_RESOURCES": "false",
        "DISABLE_AGENT_ASSISTANT": "true",
        "ALLOWED_SANDBOX_PROVIDERS": "NONE",
    }
    os.environ.update({f"PHOENIX_{name}": value for name, value in settings.items()})
    from phoenix.server.grpc_server import GrpcServer

    # Its gRPC listener would bind every interface, and has no switch of its own.
    made = GrpcServer.__init__
    GrpcServer.__init__ = lambda *a, **k: made(*a, **k | {"disabled": True})
    from phoenix.server.main import main

    sys.argv[1:] = ["serve"]
    main()


if __name__ == "__main__":
    serve(*sys.argv[1:])
