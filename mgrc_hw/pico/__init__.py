"""The Raspberry Pi Pico's firmware, as `make -C firmware ship` builds it, and its notices."""
