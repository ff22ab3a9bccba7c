"""What all figures share: users' text stays text, and files are written whole."""

from matplotlib.figure import Figure

from minmax_agent.runtime.files import PathLike, as_path, atomic_write


def literal(text: object) -> str:
    """`text` as a label that Matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def figure_format(path: PathLike) -> str:
    found = as_path(path).suffix.lower().lstrip(".")
    if found not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise ValueError(f"{path} names no picture format; end it in .png, .svg, .pdf or .jpg.")
    return found


def save_figure(figure: Figure, path: PathLike) -> None:
    chosen = figure_format(path)
    with atomic_write(path) as scratch:
        figure.savefig(scratch, format=chosen, dpi=150)
