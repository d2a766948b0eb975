/*
 * The GPU form of the OpenCL arithmetic, on whatever device there is. PoCL needs
 * too long to compile the RSA kernels in that form, so a small kernel calls each operation once.
 */
#include "kernels/opencl/layout.h"
#include "kernels/opencl/program.h"
#include "kernels/opencl/queue.h"
#include "tests/kernels/oracle.h"
#include "tests/support/suite.h"

enum {
    LANES = 32,
    WORDS = 256,
    TASKS = 37,
    ROUNDS = 8,
    SCRATCH_BYTES = TASKS * LANES * 4 * OG_CL_MEMBER_WORDS * 4,
};

/* The kernel declares these too. */
#define LAYOUT                                                                                     \
    struct task {                                                                                  \
        uint32_t limbs, any, modulus[256], a[256], b[256], product[256], sum[256];                 \
    };                                                                                             \
    struct work {                                                                                  \
        uint32_t words;                                                                            \
        struct task tasks[37];                                                                     \
    };
#define QUOTE(...) #__VA_ARGS__
#define TEXT_OF(...) QUOTE(__VA_ARGS__)

LAYOUT
_Static_assert(sizeof(struct work) == 4 + TASKS * (8 + 5 * 4 * WORDS), "LAYOUT spells these out");

static const char kernel_source[] = TEXT_OF(LAYOUT) //
    "KERNEL exercise(__global struct work *work) {"
    "    __local uint shared[SHARED_WORDS];"
    "    struct team team;"
    "    join_team(&team, sizeof(work->tasks) / sizeof(struct task), work->words, shared);"
    "    __global struct task *task = &work->tasks[team.task];"
    "    number spare = (number)(work + 1) + get_group_id(0) * LANES * 4 * PART + get_local_id(0);"
    "    struct ring ring = ring_of(task->modulus, task->limbs, spare, team);"
    "    number a = scratch_number(&ring, 1), b = scratch_number(&ring, 2);"
    "    number product = scratch_number(&ring, 3);"
    "    unpack(&ring, a, task->a, task->limbs);"
    "    unpack(&ring, b, task->b, task->limbs);"
    "    limb any = or_across_team(&ring, AT(a, 0));"
    "    multiply(&ring, product, a, b);"
    "    add(&ring, b, b, product);"
    "    for (uint i = 0; i < PART && team.has_task; i++) {"
    "        task->product[FIRST_LIMB(&ring) + i] = AT(product, i);"
    "        task->sum[FIRST_LIMB(&ring) + i] = AT(b, i);"
    "    }"
    "    if (team.has_task && team.member == 0) task->any = any;"
    "}";

static struct og_cl_device device;
static struct og_cl_queue queue;
static BN_CTX *context;

static BIGNUM *number_of(const uint32_t *words)
{
    BIGNUM *number = BN_lebin2bn((const uint8_t *)words, 4 * WORDS, BN_CTX_get(context));
    og_require(number != NULL);
    return number;
}

/* Every third key is shorter than its class. Only b is below the modulus. */
static void draw(struct task *task, size_t index, uint32_t words, uint64_t *seed)
{
    *task = (struct task){.limbs = words};
    if (index % 3 == 2)
        task->limbs = 2 + 2 * (og_test_random(seed) % (words / 2));
    og_test_awkward_words(seed, task->modulus, task->limbs);
    og_test_awkward_words(seed, task->a, task->limbs);
    og_test_awkward_words(seed, task->b, task->limbs);
    task->modulus[0] |= 3;

    BN_CTX_start(context);
    BIGNUM *b = number_of(task->b);
    if (index % 4 == 0)
        BN_set_negative(b, 1);
    og_require(BN_nnmod(b, b, number_of(task->modulus), context) &&
               BN_bn2lebinpad(b, (uint8_t *)task->b, sizeof(task->b)) > 0);
    BN_CTX_end(context);
}

static void judge(const struct task *task)
{
    BN_CTX_start(context);
    BIGNUM *modulus = number_of(task->modulus);
    BIGNUM *product = number_of(task->product);
    BIGNUM *a = number_of(task->a);
    BIGNUM *b = number_of(task->b);
    uint32_t any = 0;

    for (size_t i = 0; i < WORDS; i += OG_CL_MEMBER_WORDS)
        any |= task->a[i];
    CU_ASSERT_EQUAL(task->any, any);
    CU_ASSERT(BN_cmp(product, modulus) < 0);
    og_require(BN_mod_mul(a, a, b, modulus, context) &&
               BN_mod_add(b, b, product, modulus, context) &&
               BN_mod_lshift(product, product, 32 * (int)task->limbs, modulus, context));
    CU_ASSERT_EQUAL(BN_cmp(product, a), 0);
    CU_ASSERT_EQUAL(BN_cmp(number_of(task->sum), b), 0);
    BN_CTX_end(context);
}

static void teams_of_every_size_match_openssl(void)
{
    static const uint32_t sizes[] = {16, 12, 8, 6, 4, 3, 2, 1};
    struct work *work = (struct work *)queue.staging;
    uint64_t seed = 1;

    for (size_t round = 0; round < ROUNDS * OG_COUNT(sizes); round++) {
        uint32_t teams = LANES / sizes[round / ROUNDS];
        work->words = sizes[round / ROUNDS] * OG_CL_MEMBER_WORDS;
        for (size_t i = 0; i < TASKS; i++)
            draw(&work->tasks[i], i, work->words, &seed);
        CU_ASSERT_FATAL(og_cl_queue_copy_in(&queue, 0, queue.staging, sizeof(*work)) &&
                        og_cl_queue_run(&queue, 0, (size_t)(TASKS + teams - 1) / teams * LANES) &&
                        og_cl_queue_copy_out(&queue, 0, queue.staging, sizeof(*work)) &&
                        device.cl.Finish(queue.commands) == CL_SUCCESS);
        for (size_t i = 0; i < TASKS; i++)
            judge(&work->tasks[i]);
    }
}

static void build(void)
{
    char why_not[OG_BACKEND_TEXT_BYTES];
    char *source = NULL;

    device.cl.ReleaseKernel(device.kernels[0]);
    device.cl.ReleaseProgram(device.program);
    og_require(asprintf(&source, "%s%s", og_cl_source, kernel_source) > 0);
    if (!og_cl_program_build(&device, source, false, why_not)) {
        fprintf(stderr, "%s\n", why_not);
        exit(EXIT_FAILURE);
    }
    free(source);
    device.kernels[0] = device.cl.CreateKernel(device.program, "exercise", NULL);
}

int main(void)
{
    static const struct og_test tests[] = {OG_TEST(teams_of_every_size_match_openssl)};
    char why_not[OG_BACKEND_TEXT_BYTES];

    if (!og_cl_device_open(&device, 0, true, why_not))
        return og_test_skip_program(why_not);
    device.lanes = LANES;
    build();
    context = BN_CTX_new();
    og_require(context != NULL && og_cl_queue_open(&queue, &device, sizeof(struct work),
                                                   sizeof(struct work) + SCRATCH_BYTES));

    int status = og_test_main("opencl_team", tests, OG_COUNT(tests));
    BN_CTX_free(context);
    og_cl_queue_close(&queue);
    og_cl_device_close(&device);
    return status;
}
