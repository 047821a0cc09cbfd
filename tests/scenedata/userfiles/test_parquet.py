import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scenedata.errors import UserError
from scenedata.userfiles.parquet import read_parquet


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_text_that_is_not_utf8_is_refused(tmp_path, use_dictionary):
    path = tmp_path / "damaged.parquet"
    damaged = pa.array([b"car", b"tr\xffck"]).view(pa.string())
    pq.write_table(pa.table({"class": damaged}), path, use_dictionary=use_dictionary)
    with pytest.raises(UserError, match="not a readable Parquet file"):
        read_parquet(path)
