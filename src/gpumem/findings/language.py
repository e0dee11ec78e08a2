"""The language of the program, in which advice is worded."""

from enum import StrEnum


class Language(StrEnum):
    PYTHON = "python"
    CPP = "cpp"
    FORTRAN = "fortran"

    def pick(self, *, python: str, cpp: str | None = None, fortran: str | None = None) -> str:
        """This language's wording. Given none, Fortran shares C++'s, and C++ shares Python's."""
        cpp = python if cpp is None else cpp
        fortran = cpp if fortran is None else fortran
        return {"python": python, "cpp": cpp, "fortran": fortran}[self]
