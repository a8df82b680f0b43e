SELECT date_trunc('month', promised_on) AS month,
       avg(CASE WHEN delivered_on <= promised_on THEN 1.0 ELSE 0.0 END) AS on_time_rate
FROM shop.orders
WHERE delivered_on IS NOT NULL
GROUP BY 1;
