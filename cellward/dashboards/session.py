"""One browser tab: who is looking, where to go next, and what an action came to."""

from collections.abc import Callable, Mapping
from typing import NoReturn
from urllib.parse import unquote

import streamlit as st
from streamlit.navigation.page import StreamlitPage

from cellward.dashboards.gate import ANALYST
from cellward.errors import CellwardError


def analyst() -> str:
    return unquote(st.context.headers[ANALYST])


def remember_pages(pages: Mapping[str, StreamlitPage]) -> None:
    st.session_state["pages"] = pages


def go(path: str, **query: str) -> NoReturn:
    st.switch_page(st.session_state["pages"][path], query_params=query)


def act(action: Callable[[str], object], done: str) -> None:
    """Do `action` under the analyst's name. `outcome` then has `done`, or what went wrong."""
    try:
        action(analyst())
        st.session_state["outcome"] = True, done
    except (CellwardError, OSError) as error:
        st.session_state["outcome"] = False, str(error)


def outcome() -> tuple[bool, str] | None:
    found: tuple[bool, str] | None = st.session_state.pop("outcome", None)
    return found
