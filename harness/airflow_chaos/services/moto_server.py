"""Serves moto's S3 on loopback, with a bucket namespace for each account. It runs in moto's own environment."""

import importlib
import logging
import sys
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any


def main(port_file: Path) -> None:
    server, models, serving = map(
        importlib.import_module, ("moto.moto_server.werkzeug_app", "moto.s3.models", "werkzeug.serving")
    )
    s3 = server.create_backend_app("s3")
    current = threading.local()
    # moto keeps one namespace for all accounts, as AWS does, but every lane needs the same bucket names.
    namespaces: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    models.S3BackendDict.bucket_accounts = property(lambda _: namespaces[current.account])

    def application(environ: dict[str, Any], start_response: Any) -> Any:
        current.account = environ["HTTP_X_MOTO_ACCOUNT_ID"]
        return s3(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    listener = serving.make_server(
        "127.0.0.1", 0, application, threaded=True, request_handler=server.MotoRequestHandler
    )
    port_file.write_text(f"{listener.port}\n")
    listener.serve_forever()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
