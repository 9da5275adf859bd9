"""The Session Manager proxy, under the name that SSH configurations saved with bakery 0.1 run."""

import runpy

if __name__ == "__main__":
    runpy.run_module("bakery.remote.session_proxy", run_name="__main__")
