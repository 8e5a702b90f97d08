/* For the core's frame parser, with which cable.c reads the Nano's frames. */
#define BOARD_WIDE 0
