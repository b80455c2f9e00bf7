"""Times attention kernels that exist only in Python, on shapes from `ringcast-run shapes`."""
