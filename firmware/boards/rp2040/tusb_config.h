/* TinyUSB: one serial port. */
#define CFG_TUSB_RHPORT0_MODE OPT_MODE_DEVICE
#define CFG_TUD_CDC 1
#define CFG_TUD_CDC_RX_BUFSIZE 1024
#define CFG_TUD_CDC_TX_BUFSIZE 64 /* usb.c sends from buffers of its own */
/* With more than one packet, a write of 64 bytes would wait in the buffer for the next write. */
#define CFG_TUD_CDC_EP_BUFSIZE 64
/* This cure for erratum RP2040-E5 borrows GP15, and stops the main loop for a whole bus reset. */
#define TUD_OPT_RP2040_USB_DEVICE_ENUMERATION_FIX 0
