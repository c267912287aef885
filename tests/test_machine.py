from textcontrast import machine


def test_container_limits_count(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert machine.cores() >= 1 and machine.usable_memory() > 1000
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert (machine.cores(), machine.usable_memory()) == (1, 1000)


def test_sizes():
    assert [machine.parse_size(size) for size in ("3GB", "1.5 gib", "800m")] == [3e9, 1.5 * 2**30, 8e8]
