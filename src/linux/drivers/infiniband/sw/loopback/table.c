// SPDX-License-Identifier: GPL-2.0
/*
 * The tables of QPs and of keys.
 */
#include "loopback.h"

void lb_table_init(struct lb_table *table)
{
	xa_init_flags(&table->all, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
}

static void lb_table_swap_front(struct lb_table *table, u32 id,
				struct lb_entry *old, struct lb_entry *new)
{
	struct lb_entry __rcu **slot = &table->front[id % ARRAY_SIZE(table->front)];

	xa_lock(&table->all);
	if (rcu_access_pointer(*slot) == old)
		rcu_assign_pointer(*slot, new);
	xa_unlock(&table->all);
}

/* Ids go round, so that a stale one does not soon name a new object. */
int lb_table_add(struct lb_table *table, struct lb_entry *entry,
		 struct xa_limit ids, int user_limit)
{
	if (!lb_quota_take(&table->nr_user, user_limit, entry->user))
		return -ENOMEM;

	if (xa_alloc_cyclic(&table->all, &entry->id, entry, ids, &table->next_id,
			    GFP_KERNEL) < 0) {
		lb_quota_return(&table->nr_user, entry->user);
		return -ENOMEM;
	}

	lb_table_swap_front(table, entry->id, NULL, entry);
	return 0;
}

void lb_table_remove(struct lb_table *table, struct lb_entry *entry)
{
	lb_table_swap_front(table, entry->id, entry, NULL);
	xa_erase(&table->all, entry->id);
	lb_quota_return(&table->nr_user, entry->user);
}
