"""Users' tables as people save them: read as columns of text, which are then parsed as numbers or times."""

from scenedata.userfiles.headers import normal_header
from scenedata.userfiles.tables import UserTable, read_user_table, table_name
from scenedata.userfiles.values import numbered_ids, numbers, refuse, refuse_rounded_ids, whole_numbers

__all__ = [
    "UserTable",
    "normal_header",
    "numbered_ids",
    "numbers",
    "read_user_table",
    "refuse",
    "refuse_rounded_ids",
    "table_name",
    "whole_numbers",
]
