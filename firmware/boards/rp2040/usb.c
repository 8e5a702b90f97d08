#include "usb.h"

#include <string.h>

#include "board.h"
#include "device/usbd_pvt.h"
#include "hardware/irq.h"
#include "pico/unique_id.h"
#include "standalone.h"
#include "tusb.h"

enum { NOTIFY_IN = 0x81, DATA_OUT = 0x02, DATA_IN = 0x82, PACKET_BYTES = 64 };
enum { LANGUAGES, MAKER, PRODUCT, SERIAL };

/* TinyUSB's own writes would need the main loop for every packet. One of these is sent whole, by
 * USB's interrupt, while the other fills. */
static uint8_t buffers[2][1024];
static uint8_t *filling = buffers[0];
static size_t filled;

static uint8_t *ring, *ring_end, *ring_at;
static const uint8_t *unsent; /* the core's, until there is room for them */
static uint8_t unsent_count;

const uint8_t *tud_descriptor_device_cb(void)
{
    static const tusb_desc_device_t device = {
        .bLength = sizeof device,
        .bDescriptorType = TUSB_DESC_DEVICE,
        .bcdUSB = 0x0200,
        .bDeviceClass = TUSB_CLASS_MISC,
        .bDeviceSubClass = MISC_SUBCLASS_COMMON,
        .bDeviceProtocol = MISC_PROTOCOL_IAD,
        .bMaxPacketSize0 = CFG_TUD_ENDPOINT0_SIZE,
        .idVendor = 0x2E8A, /* the numbers of the SDK's own serial port */
        .idProduct = 0x000A,
        .bcdDevice = 0x0100,
        .iManufacturer = MAKER,
        .iProduct = PRODUCT,
        .iSerialNumber = SERIAL,
        .bNumConfigurations = 1,
    };
    return (const uint8_t *)&device;
}

const uint8_t *tud_descriptor_configuration_cb(uint8_t index)
{
    static const uint8_t configuration[] = {
        TUD_CONFIG_DESCRIPTOR(1, 2, 0, TUD_CONFIG_DESC_LEN + TUD_CDC_DESC_LEN, 0, 100),
        TUD_CDC_DESCRIPTOR(0, 0, NOTIFY_IN, 8, DATA_OUT, DATA_IN, PACKET_BYTES),
    };
    (void)index;
    return configuration;
}

const uint16_t *tud_descriptor_string_cb(uint8_t index, uint16_t language)
{
    static uint16_t descriptor[24];
    char serial[2 * PICO_UNIQUE_BOARD_ID_SIZE_BYTES + 1];
    const char *texts[] = {[MAKER] = "Raspberry Pi", [PRODUCT] = "mgrc Pico", [SERIAL] = serial};
    size_t length = 1;
    (void)language;
    if (index > SERIAL)
        return NULL;
    pico_get_unique_board_id_string(serial, sizeof serial);
    if (index == LANGUAGES)
        descriptor[length++] = 0x0409; /* US English */
    else
        for (const char *text = texts[index]; *text; text++)
            descriptor[length++] = (uint8_t)*text;
    descriptor[0] = (uint16_t)(TUSB_DESC_STRING << 8 | 2 * length);
    return descriptor;
}

void usb_begin(void)
{
    tud_init(0);
    irq_set_priority(USBCTRL_IRQ, PICO_DEFAULT_IRQ_PRIORITY);
}

void usb_poll(void)
{
    if (tud_task_event_ready())
        tud_task();
    if (!filled)
        return;
    if (!board_heard()) {
        filled = 0;
    } else if (usbd_edpt_claim(0, DATA_IN)) {
        usbd_edpt_xfer(0, DATA_IN, filling, (uint16_t)filled);
        filling = buffers[filling == buffers[0]];
        filled = 0;
    }
}

bool board_heard(void)
{
    return tud_cdc_connected();
}

bool board_print(const void *bytes, uint32_t count)
{
    if (count > sizeof buffers[0] - filled || !board_heard())
        return false;
    memcpy(filling + filled, bytes, count);
    filled += count;
    return true;
}

bool usb_idle(void)
{
    return !filled && !usbd_edpt_busy(0, DATA_IN);
}

static size_t usb_read(void *bytes, size_t most)
{
    return tud_cdc_available() ? tud_cdc_read(bytes, most) : 0;
}

void board_receive(uint8_t *start, uint8_t *end)
{
    ring = ring_at = start;
    ring_end = end;
}

/* Until the core has parsed all that it was given, bytes stay with TinyUSB, and then the host. */
const uint8_t *board_received_to(const uint8_t *unparsed)
{
    if (ring_at == unparsed) {
        ring_at += usb_read(ring_at, TU_MIN((size_t)(ring_end - ring_at), MIN_QUEUE_BYTES / 2));
        if (ring_at == ring_end)
            ring_at = ring;
    }
    return ring_at;
}

void board_send(const uint8_t *bytes, uint8_t count)
{
    unsent = bytes;
    unsent_count = count;
    board_sending();
}

bool board_sending(void)
{
    if (unsent_count && (board_print(unsent, unsent_count) || !board_heard()))
        unsent_count = 0;
    return unsent_count;
}

bool board_scan(char *byte)
{
    return usb_read(byte, 1);
}
