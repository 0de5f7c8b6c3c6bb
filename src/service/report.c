/* Gathers the parts of a report. */
#include "internal.h"

#include "zipperd/base/clock.h"

#include <stdlib.h>

void zd_report_add_table(zd_report *report, const zd_table *table, zd_table_tally counted)
{
    ZD_PUSH(report->tables, (zd_table_report){table, counted, .watermark = ZD_NO_WATERMARK});
}

void zd_report_detach(zd_report *report)
{
    report->state = NULL;
    ZD_EACH (each, report->tables) {
        zd_table *copy = zd_arena_alloc(&report->arena, 1, sizeof *copy);
        *copy = *each->table;
        copy->name = zd_arena_text(&report->arena, copy->name);
        copy->columns.count = copy->key.count = 0;
        each->table = copy;
    }
}

void zd_report_free(zd_report *report)
{
    free(report->tables.items);
    zd_kafka_status_free(&report->kafka);
    free(report->placement.nodes.items);
    free(report->placement.shards.items);
    zd_problems_free(&report->problems);
    zd_arena_free(&report->arena);
}

const char *zd_report_obstacle(const zd_report *report)
{
    const char *flush = report->engines.flush_failure.text, *kafka = report->kafka.problem.text;
    return *flush != '\0' ? flush : *kafka != '\0' ? kafka : report->other_problem.text;
}

void zd_report_note(zd_error *obstacle, const char *text)
{
    if (*obstacle->text == '\0')
        zd_fail(obstacle, "%s", text);
}

void zd_service_start_report(zd_service *service, zd_report *out)
{
    *out = (zd_report){service->state.config, &service->state, .running = service->ingest != NULL};
    zd_ingest_stats stats =
        out->running ? zd_ingest_read_stats(service->ingest) : (zd_ingest_stats){0};
    ZD_SCOPED(zd_tables_free) zd_tables tables = zd_catalog_tables(service->state.catalog);
    ZD_EACH (table, tables)
        zd_report_add_table(out, *table, *zd_tally_at(&stats.tables, (*table)->index));
    free(stats.tables.items);
    if (!out->running)
        return;
    out->uptime = zd_uptime() - service->started;
    out->tally = stats.tally;
    out->has_kafka = zd_ingest_read_lag(service->ingest, &out->kafka, &out->problems);
    if (stats.paused) {
        zd_add_registry_pause(&out->problems);
        zd_report_note(&out->other_problem, zd_registry_pause);
    }
}

void zd_engine_stats_add(zd_engine_stats *total, const zd_engine_stats *more)
{
    total->flushes += more->flushes;
    total->flush_failures += more->flush_failures;
    total->backup_failures += more->backup_failures;
    total->total_duration += more->total_duration;
    for (size_t i = 0; i < ZD_COUNT(total->in_bucket); i++)
        total->in_bucket[i] += more->in_bucket[i];
    total->last_duration = ZD_MAX(total->last_duration, more->last_duration);
    total->unflushed_for = ZD_MAX(total->unflushed_for, more->unflushed_for);
    zd_report_note(&total->flush_failure, more->flush_failure.text);
    /* An alert needs the oldest backup time. A shard with no backup yet must not hide that time. */
    if (total->backed_up_at == 0 ||
        (more->backed_up_at != 0 && more->backed_up_at < total->backed_up_at))
        total->backed_up_at = more->backed_up_at;
}

void zd_report_add_read_failure(zd_report *report, zd_error *failure)
{
    zd_fail_within(failure, "the list of problems is incomplete");
    zd_problems_add(&report->problems, zd_flush_problem(failure));
}

static void add_saved_problems(zd_report *report, zd_documents *documents,
                               zd_saved_problem_list *out)
{
    zd_error err;
    if (!zd_saved_problems_list(documents, out, &err))
        zd_report_add_read_failure(report, &err);
    ZD_EACH (saved, *out)
        if (zd_saved_problem_applies(report->state, saved))
            zd_problems_add(&report->problems, saved->problem);
}

static void add_chains(void *context, const zd_manifest *manifest)
{
    zd_report *report = context;
    ZD_EACH (table, report->tables) {
        const zd_table_listing *listing = zd_manifest_table(manifest, table->table->name);
        table->active_chains += listing ? listing->active_chains : 0;
        table->history_chains += listing ? listing->history_chains : 0;
    }
}

void zd_report_add_engine(zd_report *report, zd_engine *engine)
{
    zd_engine_stats stats = zd_engine_read_stats(engine, &report->problems);
    zd_engine_stats_add(&report->engines, &stats);
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list saved = {0};
    add_saved_problems(report, zd_engine_documents(engine), &saved);
    zd_commit_log_view(zd_engine_setup_of(engine)->publisher.log, add_chains, report);
}

static void describe_table(zd_table_report *table, const zd_table_listing *listing)
{
    table->active_chains = listing->active_chains;
    table->history_chains = listing->history_chains;
    table->expired_changes = listing->expired_changes;
    table->watermark = listing->watermark;
    for (int output = 0; output < ZD_OUTPUTS; output++) {
        const zd_output_listing *listed = &listing->outputs[output];
        table->outputs[output] =
            (zd_output_report){listed->layout != 0, .files = listed->files.count};
        ZD_EACH (file, listed->files) {
            table->outputs[output].rows += file->rows;
            table->outputs[output].bytes += file->bytes;
        }
    }
}

void zd_report_add_published(zd_report *report, zd_documents *saved_problems,
                             const zd_manifest *manifest, const zd_dead_letter_counts *letters)
{
    report->commit = manifest->number;
    report->commit_time = manifest->time;
    ZD_SCOPED(zd_saved_problem_list_free) zd_saved_problem_list saved = {0};
    add_saved_problems(report, saved_problems, &saved);
    ZD_EACH (table, report->tables) {
        const zd_table_listing *listing = zd_manifest_table(manifest, table->table->name);
        if (listing == NULL)
            continue;
        describe_table(table, listing);
        zd_add_damage_problem(listing, &report->problems);
        zd_find_key_problems(listing, &saved, &report->problems);
    }
    zd_find_dead_letters(report->config, letters, &report->problems);
    zd_add_stuck_watermarks(report);
    zd_add_unused_settings(report);
}

void zd_report_stall(zd_report *report, const char *cause)
{
    if (*cause != '\0')
        zd_add_intake_stalled(&report->problems, cause);
    zd_report_note(&report->other_problem, cause);
}

void zd_report_kafka_down(zd_report *report, const char *cause)
{
    if (*cause == '\0')
        return;
    /* If Kafka was down already, the list of problems has a cause. */
    if (report->kafka.up)
        zd_add_kafka_down(&report->problems, cause);
    report->kafka.up = false;
    zd_report_note(&report->kafka.problem, cause);
}

void zd_report_add_counts(zd_report *report, const zd_report *more)
{
    zd_tally_add(&report->tally, &more->tally);
    for (size_t i = 0; i < report->tables.count; i++)
        zd_table_tally_add(&report->tables.items[i].counted, &more->tables.items[i].counted);
    report->kafka.missed_messages += more->kafka.missed_messages;
    zd_engine_stats_add(&report->engines, &more->engines);
}
