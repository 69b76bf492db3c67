"""Clients that live through a change of key."""

import os
import subprocess

import numpy as np
import pytest

import varhold


def test_a_writer_and_a_reader_lose_nothing(servers, programs, tmp_path, monkeypatch):
    def key(*words, **options):
        return subprocess.check_output([programs / "varhold", "key", *words], **options)

    def share_with_reader():
        key("take", "--key-file", tmp_path / "reader", input=key("share", "--read-only"))

    # The default key serves other tests too.
    key("take", "--key-file", tmp_path / "own", input=key("share"))
    monkeypatch.setenv("VARHOLD_KEY_FILE", os.fspath(tmp_path / "own"))
    share_with_reader()
    with (
        varhold.connect(servers.addresses) as writer,
        varhold.connect(servers.addresses, key_file=tmp_path / "reader") as reader,
    ):
        w = writer.create("w", np.zeros(4), partitions=2)
        w.add(1, wait=False)
        before = key("show")
        key("rotate")
        key("retire")
        assert key("show") != before
        share_with_reader()
        servers.kill()
        w.add(1, wait=False)
        servers.start()

        version = writer.publish("model", ["w"])
        with reader.watch("model") as published:
            assert published.version == version
            assert published["w"].gather([0, 3]).tolist() == [2, 2]
        with pytest.raises(varhold.DeniedError, match="read-only"):
            reader["w"].add(1)
        assert reader["w"].read().tolist() == [2] * 4
