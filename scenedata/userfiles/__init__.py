"""Files as people save them: any table as columns of text, and those as numbers and times."""

from scenedata.userfiles.headers import normal_header
from scenedata.userfiles.tables import from_dataframe, read_user_table
from scenedata.userfiles.values import numbered_ids, numbers, refuse, whole_numbers

__all__ = [
    "from_dataframe",
    "normal_header",
    "numbered_ids",
    "numbers",
    "read_user_table",
    "refuse",
    "whole_numbers",
]
