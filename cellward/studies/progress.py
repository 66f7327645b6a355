"""How a long job tells its caller where it is."""


class Progress:
    """Says nothing. A front end overrides what it wants to show."""

    def stage(self, name: str, done: int = 0, total: int | None = None) -> None:
        """The job is in the stage `name`, with `done` of `total` steps behind it."""

    def note(self, text: str) -> None:
        """Something that the user should hear, such as rows that were dropped."""


SILENT = Progress()
