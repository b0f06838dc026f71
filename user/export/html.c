/* One page that needs no network: the sources in html/, with the results inside as JSON. */
#include "base/text.h"
#include "export/export.h"
#include "export/html_data.h"

#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");                  \
    extern const char(name)[] __attribute__((visibility("hidden")))

EMBED(page_html, "user/export/html/page.html");
EMBED(page_css, "user/export/html/page.css");
EMBED(page_js, "user/export/html/page.js");

/* Writes the template up to the marker, then `text`, and returns what follows the marker. */
static const char *substitute(FILE *out, const char *template, const char *marker, const char *text)
{
    const char *place = strstr(template, marker);
    fwrite(template, 1, (size_t)(place - template), out);
    fputs(text, out);
    return place + strlen(marker);
}

static int write_html(struct export_source *source, FILE *out)
{
    TRY(export_replay(source, NULL));
    AUTO_FREE char *data = html_data(source->results, !filter_is_empty(source->filter));
    const char *rest = substitute(out, page_html, "{{style}}", page_css);
    rest = substitute(out, rest, "{{data}}", data);
    fputs(substitute(out, rest, "{{script}}", page_js), out);
    return 0;
}

static const struct export_format format = {"html", 90, "One page with charts and flame graphs", false,
                                            write_html};
REGISTER(exports, format);
