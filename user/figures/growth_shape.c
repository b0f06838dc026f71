/* The time over which growth is judged, and the course of a site's new blocks during it. */
#include "base/clock.h"
#include "figures/growth_study.h"

enum {
    LEAST_INTERVALS = 8,
    LEAST_LENGTH_NS = 100 * NS_PER_MS,
    LEAST_RISES = 3,   /* fewer are no trend */
    ENOUGH_SAMPLES = 4 /* for a rise to be twice its standard error */
};

/* The time */

static bool has_all_ended(const struct results *results)
{
    vector_for_each(process, &results->processes)
        if ((*process)->selected && !(*process)->has_exited)
            return false;
    return true;
}

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const double *)left, *(const double *)right);
}

/*
 * The teardown is the run of intervals at the end in which the heap falls, or hardly allocates, from the
 * first fall on. The interval before that may hold its beginning, and goes too.
 */
static size_t last_before_teardown(const struct growth_study *study)
{
    double allocated[TIMELINE_CUTS + 1] = {0}, live[TIMELINE_CUTS + 1] = {0}, rates[TIMELINE_CUTS], peak = 0;
    for (size_t i = 0; i <= study->last; i++) {
        vector_for_each(domain, &study->results->timelines.domains) {
            struct timeline_point point = timeline_before(&domain->turnover, study->times[i]);
            allocated[i] += point.bytes;
            live[i] += point.bytes - point.freed;
        }
        peak = fmax(peak, live[i]);
        if (i)
            rates[i - 1] = allocated[i] - allocated[i - 1];
    }
    qsort(rates, study->last, sizeof(double), by_value);
    size_t first_fall = study->last;
    for (size_t i = study->last; i > LEAST_INTERVALS + 2; i--) {
        if (live[i - 1] - live[i] > peak / 200)
            first_fall = i;
        else if (allocated[i] - allocated[i - 1] > rates[study->last / 2] / 4 && i < study->last)
            break;
    }
    return first_fall > 2 ? first_fall - 2 : first_fall;
}

/* If the heap was off for a part of the time in every process, this is its last stretch without a break. */
static struct time_range time_with_heap(const struct growth_study *study)
{
    const struct extent *extent = &study->report->coverage.extent;
    struct time_range time = {study->results->timelines.origin, study->results->end + 1};
    if (!extent->cut_processes || extent->cut_processes + extent->absent_processes < extent->processes)
        return time;
    if (extent->has_resumed)
        time.from = MAX(time.from, extent->last_return);
    else
        time.until = extent->last_end;
    return time;
}

bool growth_choose_times(struct growth_study *study)
{
    const struct heap_timelines *timelines = &study->results->timelines;
    if (!timelines->interval)
        return false;
    struct time_range time = time_with_heap(study);
    size_t count = 0;
    for (uint64_t cut = 0; cut < TIMELINE_CUTS; cut++) {
        uint64_t at = timelines->origin + cut * timelines->interval;
        if (at >= time.from && at < time.until)
            study->times[count++] = at;
    }
    if (!count)
        study->times[count++] = MIN(time.from, study->results->end);
    if (time.until > study->results->end || count == 1)
        study->times[count++] = study->results->end + 1;
    study->last = count - 1;
    if (time.until > study->results->end && has_all_ended(study->results)) {
        study->last = last_before_teardown(study);
        study->report->omits_teardown = true;
    }
    study->starts[SPAN_LATE] = study->last / 4;
    study->report->time =
        (struct time_range){study->times[0], MIN(study->times[study->last], study->results->end)};
    return true;
}

/* The shape */

struct course {
    size_t last;
    double interval; /* between samples, in bytes; 0 if every block was seen */
    struct timeline_point points[TIMELINE_CUTS + 1];
    /* The bytes that stayed from each moment to the end. Unlike the live bytes, they ignore passing peaks. */
    double floor[TIMELINE_CUTS + 1];
    double swing; /* the largest fall of the live bytes, in the late span */
    size_t rises, late_rises, first_rise, last_rise; /* of the floor */
};

static void add_point(struct timeline_point *sum, struct timeline_point point)
{
    sum->bytes += point.bytes;
    sum->blocks += point.blocks;
    sum->variance += point.bytes > 0 ? point.variance : 0;
    sum->births += point.births;
    sum->freed += point.freed;
    sum->long_lives += point.long_lives;
}

static void trace_course(const struct growth_study *study, const struct candidate *candidate,
                         struct course *course)
{
    size_t last = course->last = study->last, late = study->starts[SPAN_LATE];
    vector_for_each(part, &candidate->parts)
        for (size_t i = 0; i <= last; i++)
            add_point(&course->points[i], timeline_before(&(*part)->timeline, study->times[i]));
    for (size_t i = last + 1; i-- > 0;)
        course->floor[i] = fmin(course->points[i].bytes, i == last ? INFINITY : course->floor[i + 1]);
    for (size_t i = late; i <= last; i++)
        course->swing = fmax(course->swing, course->points[i].bytes - course->floor[i]);
    for (size_t i = 1; i <= last; i++) {
        if (course->floor[i] <= course->floor[i - 1])
            continue;
        course->first_rise = course->rises++ ? course->first_rise : i;
        course->late_rises += i > late;
        course->last_rise = i;
    }
}

static double floor_rise(const struct course *course, size_t from_eighth, size_t to_eighth)
{
    return course->floor[course->last * to_eighth / 8] - course->floor[course->last * from_eighth / 8];
}

/* How many samples the bytes rest on. Blocks that were certain to be seen have no variance. */
static double samples_in(double bytes, double variance)
{
    return variance > 0 ? bytes * bytes / variance : INFINITY;
}

/* The pause must be long beside the gaps between its rises, or a slow leak would count as settled. */
static bool has_stopped(const struct course *course)
{
    size_t pause = course->last - course->last_rise;
    if (course->rises < LEAST_RISES)
        return pause * 2 >= course->last && pause >= 2 * (course->last_rise - course->first_rise);
    return pause * 5 >= course->last &&
           pause * (course->rises - 1) >= 4 * (course->last_rise - course->first_rise);
}

static bool is_slowing(const struct course *course, double late_variance)
{
    double second = floor_rise(course, 2, 4), third = floor_rise(course, 4, 6),
           fourth = floor_rise(course, 6, 8);
    return third < 0.7 * second && fourth < 0.5 * third && second - fourth > 3 * sqrt(late_variance);
}

static void conclude(struct candidate *candidate, enum growth_verdict verdict, enum growth_reason reason)
{
    candidate->site.verdict = verdict;
    candidate->site.reason = reason;
}

static void judge_course(const struct course *course, struct candidate *candidate)
{
    const struct timeline_point *end = &course->points[course->last];
    const struct rise *late = &candidate->rises[SPAN_LATE];
    /* What is live at the very end may only be in flight, so the last eighth does not count as a rise. */
    double lasting = floor_rise(course, 2, 7), block = end->blocks > 0 ? end->bytes / end->blocks : 0;
    bool still_frees = end->freed > course->points[course->last * 3 / 4].freed;
    bool is_resized = end->blocks < 8 && course->swing == 0 && course->late_rises >= LEAST_RISES;
    double slack = fmax(course->swing, is_resized ? 0 : 2 * block);
    /* A heap may be exact at first. Small blocks from then say nothing of the time when it was sampled. */
    bool has_samples = samples_in(end->bytes, end->variance) >= ENOUGH_SAMPLES &&
                       end->bytes >= ENOUGH_SAMPLES * course->interval;
    if (still_frees && (has_samples || course->swing > 0 || end->bytes <= 0) &&
        (lasting <= slack || (has_samples && floor_rise(course, 5, 8) <= course->swing &&
                              course->swing < lasting / 8 && !is_resized)))
        conclude(candidate, GROWTH_STEADY, WHY_LEVEL);
    else if (end->bytes <= 0 || (has_samples && has_stopped(course)))
        conclude(candidate, GROWTH_SETTLED, WHY_STOPPED);
    else if (course->late_rises < LEAST_RISES || samples_in(late->bytes, late->variance) < ENOUGH_SAMPLES)
        conclude(candidate, GROWTH_UNKNOWN, WHY_TOO_FEW);
    else if (lasting <= 2 * course->swing || (course->last_rise - course->first_rise) * 3 < course->last)
        conclude(candidate, GROWTH_UNKNOWN, WHY_UNEVEN);
    else if (is_slowing(course, late->variance))
        conclude(candidate, GROWTH_UNKNOWN, WHY_SLOWING);
    else
        conclude(candidate, GROWTH_GROWING, WHY_KEPT);
}

static struct rise rise_between(const struct timeline_point *start, const struct timeline_point *end)
{
    /* Blocks that are live at both moments add nothing to the error of the difference. */
    double variance = end->long_lives > start->long_lives || end->variance < start->variance
                          ? end->variance + start->variance
                          : end->variance - start->variance;
    return (struct rise){end->bytes - start->bytes, end->blocks - start->blocks, variance, {1, 1, 1}};
}

void growth_judge_shape(const struct growth_study *study, struct candidate *candidate)
{
    struct course course = {.interval = candidate->is_sampled ? (double)study->report->coverage.interval : 0};
    trace_course(study, candidate, &course);
    const struct timeline_point *end = &course.points[study->last];
    for (enum growth_span span = 0; span < SPAN_COUNT; span++)
        candidate->rises[span] = rise_between(&course.points[study->starts[span]], end);
    uint64_t length = growth_length(study, SPAN_WHOLE);
    if (study->last < LEAST_INTERVALS || length < LEAST_LENGTH_NS)
        conclude(candidate, GROWTH_UNKNOWN, WHY_TOO_SHORT);
    else
        judge_course(&course, candidate);

    struct growing_site *site = &candidate->site;
    const struct rise *late = &candidate->rises[SPAN_LATE];
    double long_lives = end->long_lives - course.points[study->starts[SPAN_LATE]].long_lives;
    double seen = fmin(late->blocks, samples_in(late->bytes, late->variance));
    candidate->is_rising = site->verdict == GROWTH_GROWING;
    candidate->turns_over = long_lives >= 2 && long_lives >= seen / 100;
    site->kept_blocks = end->blocks;
    site->freed_blocks = end->freed;
    site->mean_age =
        end->bytes > 0 ? fmax((double)study->report->time.until - end->births / end->bytes, 0) : NAN;
    site->stopped_at = study->times[course.last_rise];
    /* Twice the samples or rises that a verdict needs, at the rate so far. */
    double events = fmin((double)course.late_rises, samples_in(late->bytes, late->variance));
    double factor = site->reason == WHY_TOO_FEW ? fmax(2 * ENOUGH_SAMPLES / fmax(events, 1), 2) : 4;
    site->record_for = (uint64_t)fmin(fmax((double)length * factor, NS_PER_S), 0x1p62);
}
