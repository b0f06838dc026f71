#include "agent/config/config.h"
#include "agent/discovery/identity.h"
#include "base/text.h"
#include "unit.h"

#define RULE "[rule web]\nunit = nginx\n"
#define OTLP RULE "[destination d]\ntype = otlp\n"
#define ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static struct config *parse(const char *text)
{
    return config_parse("etc/a.ini", text, strlen(text));
}

static char *printed(const char *bytes, size_t size)
{
    GUARD(config_destroy) struct config *config = config_parse("a.ini", bytes, size);
    if (!config)
        fail_msg("%s", error_message());
    char *text;
    FILE *out = open_memstream(&text, &size);
    config_print(config, out);
    fclose(out);
    return text;
}

TEST(values_and_defaults)
{
    GUARD(config_destroy)
    struct config *config = parse("[agent]\nstate_dir = state\nlisten = [::1]:80\nlabel = note='a ; b' # c\n"
                                  "[rule Web]\ncgroup = system.slice/\nheap = auto\nheap_interval = 1M\n");
    assert_non_null(config);
    assert_int_equal(config->interval_ns, 15000000000);
    assert_int_equal(config->cpu_hz, 19);
    assert_int_equal(config->listen.socket.ss_family, AF_INET6);
    assert_string_equal(labels_get(&config->labels, "note"), "a ; b");
    const struct rule *rule = config->rules.items;
    assert_string_equal(rule->service, "Web");
    assert_string_equal(rule->include.cgroups.list.items[0], "/system.slice");
    assert_int_equal(rule->heap, RULE_HEAP_SAMPLED);
    assert_int_equal(rule->heap_interval, 1 << 20);
    assert_int_equal(config->destinations.items->type, DESTINATION_FILES);
    assert_string_equal(config->destinations.items->directory.path, "etc/state/profiles");
}

TEST(a_rule_that_allows_hooks_asks_for_the_allocator)
{
    static const struct {
        const char *text;
        enum rule_heap heap;
        enum heap_via via;
    } cases[] = {{RULE, RULE_HEAP_USDT, VIA_UPROBES},
                 {RULE "heap_via = uprobes\n", RULE_HEAP_USDT, VIA_UPROBES},
                 {RULE "heap = sampled\n", RULE_HEAP_SAMPLED, VIA_UPROBES},
                 {RULE "heap_via = auto\n", RULE_HEAP_SAMPLED, VIA_AUTO},
                 {RULE "allocator = standard\nHeap-Via: Process\n", RULE_HEAP_SAMPLED, VIA_PROCESS}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *text = printed(cases[i].text, strlen(cases[i].text));
        GUARD(config_destroy) struct config *config = parse(text);
        assert_int_equal(config->rules.items->heap, cases[i].heap);
        assert_int_equal(config->rules.items->heap_via, cases[i].via);
    }
}

TEST(however_it_was_saved_it_means_the_same)
{
    static const char plain[] = "[agent]\ncpu_hz = 7\n[rule w]\nname = a b\nheap = off\n";
    static const char *const variants[] = {
        "\ufeff[agent]\r\ncpu_hz = 7\r\n[rule w]\r\nname = a b\r\nheap = off",
        "[agent]\rcpu_hz = 7\r[rule w]\rname = a b\rheap = off\r",
        "[AGENT]\nCPU-Hz=7\n[Rule w]\nName: a b\nHEAP = Off\n",
        "  [ agent ] ; why\n\tcpu_hz\t=\t7 # so\n\n[rule\u00a0 w]\n name = a\u00a0b \n    heap = off\u00a0\n",
        "# it's\n[agent]\n\"cpu_hz\" = \"7\"\n[rule \"w\"]\nname = 'a b' ; it's\nheap = “off”\n",
    };
    AUTO_FREE char *expected = printed(plain, strlen(plain));
    assert_non_null(strstr(expected, "name = a b\n"));
    for (size_t i = 0; i < ARRAY_SIZE(variants); i++) {
        AUTO_FREE char *text = printed(variants[i], strlen(variants[i]));
        assert_string_equal(text, expected);
    }
    char wide[2 * sizeof(plain)] = "\xff\xfe";
    for (size_t i = 0; plain[i]; i++)
        wide[2 + 2 * i] = plain[i];
    AUTO_FREE char *text = printed(wide, sizeof(wide));
    assert_string_equal(text, expected);
}

TEST(each_mistake_is_named_with_its_line)
{
    static const char *const cases[][2] = {
        {"", "1: no rule selects"},
        {"cpu_hz = 1\n", "1: 'cpu_hz' is outside any section"},
        {"[agent]\r\n\r\ncpu_hs = 1\r\n", "3: unknown key 'cpu_hs'; did you mean 'cpu_hz'?"},
        {"[agent]\ninterval = 15 parsecs\n", "2: interval: '15 parsecs' is not a duration"},
        {"[agent]\ninterval = 0\n", "2: interval: '0' is not from"},
        {"[agent]\ncpu_hz = 1\ncpu_hz = 2\n", "3: cpu_hz is already set on line 2"},
        {"[agent]\nhost =\n", "2: host has no value"},
        {"[agent]\nhost = \"a\n", "2: the quote in"},
        {"[agent]\nhost = caf\xe9\n", "2: host: 'caf\\xe9' is not UTF-8"},
        {"[agent]\nlisten = example:80\n", "2: listen: 'example:80' is not an address"},
        {"[agent]\nverbose\n", "2: 'verbose' is neither"},
        {"[agent\n", "1: '[agent' is not a section's title"},
        {RULE "[rules x]\n", "3: unknown section"},
        {RULE "[rule WEB]\n", "3: the name 'WEB' is taken on line 1"},
        {"\n[rule empty]\n\n" RULE, "2: [rule empty] selects nothing"},
        {"[rule rest]\nexclude_exe = pause\n", "1: [rule rest] selects nothing"},
        {RULE "name = a, b\n", "3: name: 'a, b' looks like a list"},
        {RULE "name = a-very-long-program\n", "3: name: the kernel keeps 15 bytes"},
        {RULE "label = host=x\n", "3: label: the agent sets the label 'host' itself"},
        {RULE "label = a=1, b=2\n", "3: label: '1, b=2' looks like several labels"},
        {RULE "heap_via = hooks\n", "3: heap_via: 'hooks' is not"},
        {RULE "heap_via = auto\nheap = usdt\n",
         "4: heap = usdt leaves the allocator alone, so heap_via = auto"},
        {RULE "heap = off\nheap_via = process\n",
         "3: heap = off leaves the allocator alone, so heap_via = process"},
        {RULE "step_name = arg0\n", "3: step_name: "},
        {RULE "[destination ../x]\n", "3: '../x' is no name"},
        {OTLP, "3: [destination d] needs a url"},
        {OTLP "url = ftp://x\n", "5: url: it must start with http"},
        {OTLP "url = http://x:port\n", "5: url: its host, port or path is malformed"},
        {OTLP "url = https://me:s3cret@x\n", "5: url: it holds credentials"},
        {OTLP "username = me\nurl = https://x\n", "5: username needs password_file"},
        {OTLP "url = http://x\nca_file = ca\n", "6: ca_file needs a url that starts with https"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_null(parse(cases[i][0]));
        AUTO_FREE char *expected = xasprintf("etc/a.ini:%s", cases[i][1]);
        if (!text_starts_with(error_message(), expected) || strstr(error_message(), "s3cret"))
            fail_msg("expected \"%s\", got \"%s\"", expected, error_message());
    }
}

TEST(cgroups_give_the_unit_the_container_and_the_pod)
{
    static const char *const cases[][4] = {
        {"0::/system.slice/nginx.service\n", "nginx.service", "", ""},
        {"0::/user.slice/user-1.slice/user@1.service/app.slice/a.service/sub\n", "a.service", "", ""},
        {"3:cpu:/x.service\n1:name=systemd:/y.service\n0::/docker/" ID "\n", "", ID, ""},
        {"3:cpu:/x.service\n1:name=systemd:/y.service\n", "y.service", "", ""},
        {"0::/machine.slice/libpod-conmon-" ID ".scope\n", "libpod-conmon-" ID ".scope", "", ""},
        {"0::/kubepods/burstable/pod0a1b2c3d-1111-2222-3333-444455556666/" ID "\n", "", ID,
         "0a1b2c3d-1111-2222-3333-444455556666"},
        {"0::/kubepods.slice/kubepods-pod0a1b2c3d_1111_2222_3333_444455556666.slice/crio-" ID ".scope\n",
         "crio-" ID ".scope", ID, "0a1b2c3d-1111-2222-3333-444455556666"},
        {"0::/system.slice/containerd.service/"
         "kubepods-burstable-pod0a1b2c3d_1111_2222_3333_444455556666.slice"
         ":cri-containerd:" ID "\n",
         "containerd.service", ID, "0a1b2c3d-1111-2222-3333-444455556666"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct identity identity;
        identity_set_cgroup(&identity, cases[i][0]);
        assert_string_equal(identity.unit, cases[i][1]);
        assert_string_equal(identity.container_id, cases[i][2]);
        assert_string_equal(identity.pod_uid, cases[i][3]);
    }
}

TEST(the_first_rule_whose_every_criterion_matches_wins)
{
    GUARD(config_destroy)
    struct config *config = parse("[rule both]\ncgroup = /mnt/cg/a\nexe = redis*\n"
                                  "[rule either]\nunit = x\\x2dy\nunit = z.scope\n"
                                  "[rule below]\ncgroup = /a\n");
    static const char *const cases[][3] = {
        {"0::/a/b", "/usr/bin/redis-server", "both"}, {"0::/a/b", "/redis/cli", "below"},
        {"0::/ab", "/usr/bin/redis-server", NULL},    {"0::/a/x\\x2dy.service", "/bin/sh", "either"},
        {"0::/z.scope", "/bin/sh", "either"},         {"0::/zz.scope", "/bin/sh", NULL},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct identity identity = {0};
        identity_set_cgroup(&identity, cases[i][0]);
        snprintf(identity.executable, sizeof(identity.executable), "%s", cases[i][1]);
        const struct rule *rule = identity_find_rule(&identity, config, "/mnt/cg");
        assert_string_equal(rule ? rule->section.name : "none", cases[i][2] ?: "none");
    }
}

static const char *rule_of(const struct config *config, const char *cgroup, struct identity identity)
{
    identity_set_cgroup(&identity, cgroup);
    const struct rule *rule = identity_find_rule(&identity, config, NULL);
    return rule ? rule->section.name : "none";
}

TEST(any_one_exclusion_leaves_a_process_to_later_rules)
{
    GUARD(config_destroy)
    struct config *config = parse("[rule most]\ncgroup = /a\nexclude_cgroup = /a/batch\nexclude_unit = cron\n"
                                  "exclude_exe = pause\nexclude_exe = /opt/*\nexclude_name = con*\n"
                                  "[rule later]\nunit = cron\n");
    struct identity web = {.executable = "/bin/web", .name = "web"};
    assert_string_equal(rule_of(config, "0::/a/batches", web), "most");
    assert_string_equal(rule_of(config, "0::/a/batch/1", web), "none");
    assert_string_equal(rule_of(config, "0::/a/cron.service", web), "later");
    assert_string_equal(rule_of(config, "0::/a", (struct identity){.executable = "/pause"}), "none");
    assert_string_equal(rule_of(config, "0::/a", (struct identity){.executable = "/opt/web"}), "none");
    assert_string_equal(rule_of(config, "0::/a", (struct identity){.name = "conmon"}), "none");
}

TEST(a_hidden_executable_is_judged_by_the_name)
{
    GUARD(config_destroy)
    struct config *config =
        parse("[rule a]\nexe = /usr/*/redis*\nexe = a-very-long-program\nexclude_exe = /opt/*\n");
    static const char *const cases[][2] = {{"redis-server", "a"}, {"a-very-long-pro", "a"}, {"sshd", "none"}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct identity identity = {.is_executable_hidden = true};
        snprintf(identity.name, sizeof(identity.name), "%s", cases[i][0]);
        assert_string_equal(rule_of(config, "0::/", identity), cases[i][1]);
    }
}

TEST(a_long_line_is_read_whole_or_refused)
{
    AUTO_FREE char *longest = xasprintf("[rule a]\nexe = %04090d\n", 7);
    GUARD(config_destroy) struct config *config = parse(longest);
    assert_non_null(config);
    AUTO_FREE char *pattern = xasprintf("%04090d", 7);
    assert_string_equal(config->rules.items->include.executables.list.items[0], pattern);

    AUTO_FREE char *longer = xasprintf("[rule a]\nexe = %04091d\n", 7);
    assert_null(parse(longer));
    assert_string_equal(error_message(), "etc/a.ini:2: the line is longer than 4096 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_defaults),
        cmocka_unit_test(a_rule_that_allows_hooks_asks_for_the_allocator),
        cmocka_unit_test(however_it_was_saved_it_means_the_same),
        cmocka_unit_test(each_mistake_is_named_with_its_line),
        cmocka_unit_test(cgroups_give_the_unit_the_container_and_the_pod),
        cmocka_unit_test(the_first_rule_whose_every_criterion_matches_wins),
        cmocka_unit_test(any_one_exclusion_leaves_a_process_to_later_rules),
        cmocka_unit_test(a_hidden_executable_is_judged_by_the_name),
        cmocka_unit_test(a_long_line_is_read_whole_or_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
