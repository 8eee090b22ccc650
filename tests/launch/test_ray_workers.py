from distgnn.launch.ray.workers import Location, gpus_of_host


def test_a_hosts_workers_see_the_same_gpus_and_each_takes_its_own():
    locations = [
        Location("a", 8, "3"),
        Location("b", 8, "1"),
        Location("a", 8, "1"),
        Location("a", 8, "GPU-f0"),
    ]
    assert [gpus_of_host(locations, rank) for rank in range(4)] == [
        ("3,1,GPU-f0", 0),
        ("1", 0),
        ("3,1,GPU-f0", 1),
        ("3,1,GPU-f0", 2),
    ]
