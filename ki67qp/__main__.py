"""`python -m ki67qp`."""

from .cli import app

if __name__ == "__main__":
    app(prog_name="ki67qp")
